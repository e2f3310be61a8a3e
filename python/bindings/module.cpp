#include "arrays.h"
#include "bindings.h"
#include "keyfold/error.h"

namespace keyfold::python {
namespace {

void translate(const std::exception_ptr& thrown, void* /*payload*/) {
  try {
    std::rethrow_exception(thrown);
  } catch (const TypeError& error) {
    PyErr_SetString(PyExc_TypeError, error.what());
  } catch (const ValueError& error) {
    PyErr_SetString(PyExc_ValueError, error.what());
  } catch (const IndexError& error) {
    PyErr_SetString(PyExc_IndexError, error.what());
  } catch (const MemoryError& error) {
    PyErr_SetString(PyExc_MemoryError, error.what());
  }
}

}  // namespace

NB_MODULE(_core, module) {  // NOLINT(performance-unnecessary-value-param)
  nb::register_exception_translator(translate);
  // PyTorch keeps users' modules alive past exit, and a global Plan would be reported as a leak.
  nb::set_leak_warnings(false);
  import_numpy();
  bind_runtime(module);
  bind_tensor(module);
  bind_reductions(module);
  bind_plan(module);
  bind_segment(module);
  bind_scatter(module);
  bind_add_slices(module);
  bind_count(module);
  bind_cumulative(module);
  bind_scan(module);
  bind_sparse(module);
  bind_print(module);
  bind_infer(module);
  bind_primitives(module);
}

}  // namespace keyfold::python

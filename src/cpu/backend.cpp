#include "cpu/kernels.h"
#include "cpu/rows/convert.h"
#include "cpu/runtime/memory.h"

namespace keyfold::cpu {
namespace {

class CpuBackend final : public Backend {
 public:
  Tensor allocate(const Shape& shape, DType dtype) const override {
    return cpu::allocate(shape, dtype);
  }
  std::optional<Tensor> allocate_if_zero(const Shape& shape, DType dtype) const override {
    return cpu::allocate_if_zero(shape, dtype);
  }
  void copy(const Tensor& from, const Tensor& to) const override { cpu::copy(from, to); }
  void transfer(const Tensor& from, const Tensor& to) const override { cpu::copy(from, to); }
  void fill(const Tensor& to, const Element& value) const override { cpu::fill(to, value); }
  int64_t largest_key(const Ids& ids) const override { return cpu::largest_key(ids); }
  bool may_be_out_of_range(const Ids& ids) const override { return cpu::may_be_out_of_range(ids); }
  Tensor locate(const Tuples& tuples) const override { return cpu::locate(tuples); }
  void drop_with_rows(const Tensor& keys, const Ids& rows) const override {
    cpu::drop_with_rows(keys, rows);
  }
  Groups group(const Ids& ids, GroupLayout layout) const override {
    return cpu::group(ids, layout);
  }
  void group_sizes(const Groups& groups, const Tensor& sizes) const override {
    cpu::group_sizes(groups, sizes);
  }
  Tensor ungroup(const Groups& groups) const override { return cpu::ungroup(groups); }
  void fold(const Fold& fold, const Groups& groups) const override { fold_planned(fold, groups); }
  void fold_ids(const Fold& fold, const Ids& ids) const override { cpu::fold_ids(fold, ids); }
  void assign(const Assign& assign, const Ids& ids) const override { cpu::assign(assign, ids); }
  void count(const Ids& ids, const Tensor& out) const override { cpu::count(ids, out); }
  void gather(const Tensor& data, const Ids& ids, const Tensor& out) const override {
    cpu::gather(data, ids, out);
  }
  void softmax(const Softmax& softmax, const Ids& ids) const override {
    cpu::softmax(softmax, ids);
  }
  bool try_gather_elements(const Tensor& data, const Tensor& indices, int64_t axis,
                           const Tensor& out) const override {
    return cpu::try_gather_elements(data, indices, axis, out);
  }
  bool try_scatter_elements(const Tensor& data, const Tensor& indices, const Tensor& updates,
                            Reduce reduce, int64_t axis, const Tensor& out) const override {
    return cpu::try_scatter_elements(data, indices, updates, reduce, axis, out);
  }
  void dot(const Dot& dot) const override { cpu::dot(dot); }
  void prefix(const Prefix& prefix) const override { cpu::prefix(prefix); }
  void scan(const Scan& scan) const override { cpu::scan(scan); }
};

}  // namespace

const Backend& backend() {
  static const CpuBackend instance;
  return instance;
}

}  // namespace keyfold::cpu

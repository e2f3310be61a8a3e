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
  Tensor allocate_recycled(const Shape& shape, DType dtype) const override {
    return allocate_scratch(shape, dtype);
  }
  void copy(const Tensor& from, const Tensor& to) const override { cpu::copy(from, to); }
  void transfer(const Tensor& from, const Tensor& to) const override { cpu::copy(from, to); }
  void fill(const Tensor& to, const Element& value) const override { cpu::fill(to, value); }
  int64_t largest_key(const Ids& ids) const override { return cpu::largest_key(ids); }
  bool may_be_out_of_range(const Ids& ids) const override { return cpu::may_be_out_of_range(ids); }
  Tensor locate(Keys keys) const override {
    if (const Groups* groups = keys.as<Groups>()) return ungroup(*groups);
    const Ids* ids = keys.as<Ids>();
    return cpu::locate(ids != nullptr ? tuples_of(*ids) : *keys.as<Tuples>());
  }
  void drop_with_rows(const Tensor& keys, const Ids& rows) const override {
    cpu::drop_with_rows(keys, rows);
  }
  Groups group(const Ids& ids, GroupLayout layout) const override {
    return cpu::group(ids, layout);
  }
  std::optional<Ids> rank_if_few(const Tensor& values) const override {
    return cpu::rank_if_few(values);
  }
  bool shares_groups(const Fold& fold, const Ids& ids) const override {
    return cpu::shares_groups(fold, ids);
  }
  void fold(const Fold& fold, Keys keys) const override { cpu::fold(fold, keys); }
  void settle(const Settle& settle) const override { cpu::settle(settle); }
  void assign(const Assign& assign, Keys keys) const override { cpu::assign(assign, keys); }
  void count(Keys keys, const Tensor& out) const override { cpu::count(keys, out, true); }
  void gather(const Tensor& data, Keys keys, const Tensor& out) const override {
    cpu::gather(data, keys, out);
  }
  void softmax(const Softmax& softmax, Keys keys) const override {
    cpu::softmax(softmax, ids_of(keys, softmax.total.shape()[1]));
  }
  void dot(const Dot& dot) const override { cpu::dot(dot); }
  void prefix(const Prefix& prefix) const override { cpu::prefix(prefix); }
  bool prefix_by_key(const Prefix& prefix, Keys keys, int64_t limit) const override {
    return cpu::prefix_by_key(prefix, keys, limit);
  }
  void scan(const Scan& scan) const override { cpu::scan(scan); }
};

}  // namespace

const Backend& backend() {
  static const CpuBackend instance;
  return instance;
}

}  // namespace keyfold::cpu

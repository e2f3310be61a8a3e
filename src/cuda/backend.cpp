// The entry of each call: pick the GPU and stream, then hand over to the kernels.
#include <deque>

#include "cuda/entry.h"
#include "cuda/kernels.h"
#include "cuda/runtime/speculation.h"

namespace keyfold::cuda {
namespace {

class CudaBackend final : public Backend {
 public:
  explicit CudaBackend(int gpu) : gpu_(gpu) {}

  Tensor allocate(const Shape& shape, DType dtype) const override {
    return queue().allocate(shape, dtype);
  }
  void copy(const Tensor& from, const Tensor& to) const override { cuda::copy(queue(), from, to); }
  void transfer(const Tensor& from, const Tensor& to) const override {
    const int64_t bytes = to.size() * itemsize(to.dtype());
    if (from.device().kind != to.device().kind || from.device() == to.device()) {
      return queue().copy_and_wait(from.data(), to.data(), bytes);
    }
    // One GPU's pool is not mapped on another, so the bytes pass through the host.
    const Tensor staged = Tensor::empty(to.shape(), to.dtype());
    Queue(from.device().index).copy_and_wait(from.data(), staged.data(), bytes);
    Queue(to.device().index).copy_and_wait(staged.data(), to.data(), bytes);
  }
  void fill(const Tensor& to, const Element& value) const override {
    cuda::fill(queue(), to, value);
  }

  bool can_wait() const override { return !queue().is_captured(); }
  void speculate(const std::function<void()>& work) const override { Speculation::run(gpu_, work); }
  int64_t largest_key(const Ids& ids) const override { return survey(ids).largest_key; }
  Survey survey(const Ids& ids) const override { return cuda::survey(queue(), ids); }
  bool may_be_out_of_range(const Ids& ids) const override {
    return cuda::may_be_out_of_range(queue(), ids);
  }
  Tensor locate(Keys keys) const override {
    if (const Groups* groups = keys.as<Groups>()) return ungroup(queue(), *groups);
    const Ids* ids = keys.as<Ids>();
    return cuda::locate(queue(), ids != nullptr ? tuples_of(*ids) : *keys.as<Tuples>());
  }
  void drop_with_rows(const Tensor& keys, const Ids& rows) const override {
    cuda::drop_with_rows(queue(), keys, rows);
  }

  Groups group(const Ids& ids, GroupLayout layout) const override {
    return cuda::group(queue(), ids, layout);
  }
  void fold(const Fold& fold, Keys keys) const override {
    if (const Groups* groups = keys.as<Groups>()) return cuda::fold(queue(), fold, *groups);
    fold_ids(queue(), fold, ids_of(keys, fold.out.shape()[1]));
  }
  void settle(const Settle& settle) const override { cuda::settle(queue(), settle); }
  void assign(const Assign& assign, Keys keys) const override {
    cuda::assign(queue(), assign, ids_of(keys, assign.out.shape()[1]));
  }
  void count(Keys keys, const Tensor& out) const override {
    if (const Groups* groups = keys.as<Groups>()) return group_sizes(queue(), *groups, out);
    cuda::count(queue(), ids_of(keys, out.size()), out);
  }
  void gather(const Tensor& data, Keys keys, const Tensor& out) const override {
    cuda::gather(queue(), data, kept_ids_of(keys, data.shape()[1]), out);
  }
  void softmax(const Softmax& softmax, Keys keys) const override {
    cuda::softmax(queue(), softmax, kept_ids_of(keys, softmax.total.shape()[1]));
  }
  void dot(const Dot& dot) const override { cuda::dot(queue(), dot); }
  void prefix(const Prefix& prefix) const override { cuda::prefix(queue(), prefix); }
  void scan(const Scan& scan) const override { cuda::scan(queue(), scan); }

 private:
  Queue queue() const { return Queue(gpu_); }

  /// As ids_of, without a kernel if a Plan has kept its keys.
  Ids kept_ids_of(Keys keys, int64_t limit) const {
    const Groups* groups = keys.as<Groups>();
    if (groups == nullptr || !groups->position_keys.has_storage()) return ids_of(keys, limit);
    queue().use(groups->position_keys);
    return {groups->position_keys, {.limit = limit, .drop_above = true}};
  }

  int gpu_;
};

}  // namespace

const Backend& backend(int gpu) {
  require_code_for(gpu);
  static const std::deque<CudaBackend> backends = [] {
    std::deque<CudaBackend> each;
    for (int index = 0; index < gpu_count(); ++index) each.emplace_back(index);
    return each;
  }();
  return backends[gpu];
}

}  // namespace keyfold::cuda

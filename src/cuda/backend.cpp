// The entry of each call: pick the GPU and stream, then hand over to the kernels.
#include <deque>

#include "cuda/entry.h"
#include "cuda/kernels.h"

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

  int64_t largest_key(const Ids& ids) const override { return cuda::largest_key(queue(), ids); }
  bool may_be_out_of_range(const Ids& ids) const override {
    return cuda::may_be_out_of_range(queue(), ids);
  }
  Tensor locate(const Tuples& tuples) const override { return cuda::locate(queue(), tuples); }
  void drop_with_rows(const Tensor& keys, const Ids& rows) const override {
    cuda::drop_with_rows(queue(), keys, rows);
  }

  Groups group(const Ids& ids, GroupLayout layout) const override {
    return cuda::group(queue(), ids, layout);
  }
  void group_sizes(const Groups& groups, const Tensor& sizes) const override {
    cuda::group_sizes(queue(), groups, sizes);
  }
  Tensor ungroup(const Groups& groups) const override { return cuda::ungroup(queue(), groups); }

  void fold(const Fold& fold, const Groups& groups) const override {
    cuda::fold(queue(), fold, groups);
  }
  void fold_ids(const Fold& fold, const Ids& ids) const override {
    cuda::fold_ids(queue(), fold, ids);
  }
  void assign(const Assign& assign, const Ids& ids) const override {
    cuda::assign(queue(), assign, ids);
  }
  void count(const Ids& ids, const Tensor& out) const override { cuda::count(queue(), ids, out); }

  void gather(const Tensor& data, const Ids& ids, const Tensor& out) const override {
    cuda::gather(queue(), data, ids, out);
  }
  void softmax(const Softmax& softmax, const Ids& ids) const override {
    cuda::softmax(queue(), softmax, ids);
  }

  void dot(const Dot& dot) const override { cuda::dot(queue(), dot); }
  void prefix(const Prefix& prefix) const override { cuda::prefix(queue(), prefix); }
  void scan(const Scan& scan) const override { cuda::scan(queue(), scan); }

 private:
  Queue queue() const { return Queue(gpu_); }

  int gpu_;
};

}  // namespace

const Backend& backend(int gpu) {
  traits_of(gpu);
  static const std::deque<CudaBackend> backends = [] {
    std::deque<CudaBackend> each;
    for (int index = 0; index < gpu_count(); ++index) each.emplace_back(index);
    return each;
  }();
  return backends[gpu];
}

}  // namespace keyfold::cuda

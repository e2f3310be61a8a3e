#include "cpu/rows/convert.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/rows/convert.cpp"
#include <hwy/foreach_target.h>

#include "cpu/rows/half-inl.h"
#include "cpu/runtime/isa.h"

HWY_BEFORE_NAMESPACE();
namespace keyfold::cpu::HWY_NAMESPACE {
namespace {

template <class From, class To>
HWY_INLINE void convert_each(const std::byte* from, int64_t from_stride, std::byte* to,
                             int64_t to_stride, int64_t n) {
  for (int64_t i = 0; i < n; ++i) {
    From value;
    memcpy(&value, from + i * from_stride, sizeof(From));
    const To converted = convert<To>(value);
    memcpy(to + i * to_stride, &converted, sizeof(To));
  }
}

/// With kVectorised, contiguous elements get a loop of their own.
template <class From, class To, bool kVectorised>
void convert_run(const void* from, int64_t from_stride, void* to, int64_t to_stride, int64_t n) {
  const auto* source = static_cast<const std::byte*>(from);
  auto* target = static_cast<std::byte*>(to);
  if (!kVectorised || from_stride != sizeof(From) || to_stride != sizeof(To)) {
    return convert_each<From, To>(source, from_stride, target, to_stride, n);
  }
  int64_t done = 0;
  if constexpr (kVectorised && kConvertsFloat16 &&
                (std::is_same_v<From, Float16> || std::is_same_v<To, Float16>)) {
    const hn::ScalableTag<std::conditional_t<kIsHalf<From>, To, From>> d;
    const hn::Rebind<hwy::float16_t, decltype(d)> halves;
    constexpr int64_t kLanes = hn::MaxLanes(d);
    for (; done + kLanes <= n; done += kLanes) {
      if constexpr (kIsHalf<From>) {
        hn::StoreU(load_widened(d, static_cast<const From*>(from) + done), d,
                   static_cast<To*>(to) + done);
      } else {
        hn::StoreU(hn::DemoteTo(halves, hn::LoadU(d, static_cast<const From*>(from) + done)),
                   halves, static_cast<hwy::float16_t*>(to) + done);
      }
    }
  }
  convert_each<From, To>(source + done * sizeof(From), sizeof(From), target + done * sizeof(To),
                         sizeof(To), n - done);
}

/// The conversions to and from accumulators, which kernels run on every element.
Converter vector_converter(DType from, DType to) {
  const auto is_accumulator = []<class A, class T>() {
    if constexpr (std::is_same_v<A, float>) return kIsHalf<T> || std::is_same_v<T, double>;
    if constexpr (std::is_same_v<A, int32_t>) return std::is_integral_v<T> && sizeof(T) < 4;
    return std::is_same_v<A, int64_t> && (std::is_same_v<T, int32_t> || std::is_same_v<T, Bool8>);
  };
  return visit_dtype(from, [&]<class From>() {
    return visit_dtype(to, [&]<class To>() -> Converter {
      if constexpr (is_accumulator.template operator()<From, To>() ||
                    is_accumulator.template operator()<To, From>()) {
        return convert_run<From, To, true>;
      }
      return nullptr;
    });
  });
}

}  // namespace
}  // namespace keyfold::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace keyfold::cpu {
namespace {

KEYFOLD_BUILDS(vector_converter);

template <size_t kWidth>
void move_run(const void* from, int64_t from_stride, void* to, int64_t to_stride, int64_t n) {
  if (from_stride == kWidth && to_stride == kWidth) {
    memcpy(to, from, n * kWidth);
    return;
  }
  for (int64_t i = 0; i < n; ++i) {
    memcpy(static_cast<std::byte*>(to) + i * to_stride,
           static_cast<const std::byte*>(from) + i * from_stride, kWidth);
  }
}

}  // namespace

Converter converter(DType from, DType to) {
  const bool same_bits = is_integer(from) && is_integer(to) && itemsize(from) == itemsize(to);
  if (from == to || same_bits) {
    return visit_width(itemsize(from), []<int64_t kBytes>() { return &move_run<kBytes>; });
  }
  if (const Converter fast = KEYFOLD_DISPATCH(vector_converter)(from, to)) return fast;
  return visit_dtype(from, [&]<class From>() {
    return visit_dtype(to, [&]<class To>() -> Converter {
      return HWY_STATIC_DISPATCH(convert_run)<From, To, false>;
    });
  });
}

}  // namespace keyfold::cpu
#endif

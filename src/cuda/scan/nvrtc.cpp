#include "cuda/scan/nvrtc.h"

#include <array>
#include <filesystem>
#include <memory>

#include "cuda/runtime/device.h"

namespace keyfold::cuda {
namespace {

// NVRTC has no standard library. This is all of it that the core's headers use.
constexpr const char* kStandardLibrary = R"(
#ifndef KEYFOLD_STANDARD_LIBRARY
#define KEYFOLD_STANDARD_LIBRARY
namespace std {
using int8_t = signed char;
using int16_t = short;
using int32_t = int;
using int64_t = long long;
using uint8_t = unsigned char;
using uint16_t = unsigned short;
using uint32_t = unsigned;
using uint64_t = unsigned long long;

template <class A, class B> inline constexpr bool is_same_v = false;
template <class A> inline constexpr bool is_same_v<A, A> = true;
template <class T, class... Any> inline constexpr bool is_any = (is_same_v<T, Any> || ...);
template <class T> inline constexpr bool is_floating_point_v = is_any<T, float, double>;
template <class T> inline constexpr bool is_integral_v =
    is_any<T, bool, int8_t, int16_t, int32_t, int64_t, uint8_t, uint16_t, uint32_t, uint64_t>;
template <class T> inline constexpr bool is_signed_v =
    is_any<T, int8_t, int16_t, int32_t, int64_t, float, double>;

template <bool kFirst, class A, class B> struct conditional { using type = A; };
template <class A, class B> struct conditional<false, A, B> { using type = B; };
template <bool kFirst, class A, class B>
using conditional_t = typename conditional<kFirst, A, B>::type;
template <class T> using make_unsigned_t = conditional_t<sizeof(T) == 8, uint64_t,
    conditional_t<sizeof(T) == 4, uint32_t, conditional_t<sizeof(T) == 2, uint16_t, uint8_t>>>;

using ::ceil;
using ::floor;
using ::fmod;
using ::sqrt;
}
#endif
)";

std::vector<std::string>& nvrtc_folders() {
  static std::vector<std::string> folders;
  return folders;
}

/// NVRTC opens this library by its bare name, which finds no copy that pip has installed.
void load_builtins_beside(void* library) {
  auto* const version = find_function<int(int*, int*)>(library, "nvrtcVersion");
  int major = 0;
  int minor = 0;
  Dl_info place;
  if (version(&major, &minor) != 0 || dladdr(reinterpret_cast<void*>(version), &place) == 0) return;
  const std::string name = join_text("libnvrtc-builtins.so.", major, '.', minor);
  dlopen(std::filesystem::path(place.dli_fname).replace_filename(name).c_str(), RTLD_NOW);
}

void* open_nvrtc() {
  constexpr int kCuda13 = 13000;
  std::vector<std::string> names = {"libnvrtc.so.13", "libnvrtc.so.12", "libnvrtc.so"};
  // An older driver cannot load what NVRTC 13 makes.
  if (driver_version() > 0 && driver_version() < kCuda13) names = {"libnvrtc.so.12"};
  // By its bare name dlopen also finds a copy that PyTorch, JAX or CuPy has loaded.
  std::vector<std::filesystem::path> folders = {""};
  folders.insert(folders.end(), nvrtc_folders().begin(), nvrtc_folders().end());
  for (const std::filesystem::path& folder : folders) {
    for (const std::string& name : names) {
      if (void* library = dlopen((folder / name).c_str(), RTLD_NOW)) {
        load_builtins_beside(library);
        return library;
      }
    }
  }
  return nullptr;
}

void* nvrtc() {
  static void* const library = open_nvrtc();
  return library;
}

/// NVRTC's functions all return a status, which is 0 for success.
template <class... Arguments>
int call(const char* name, Arguments... arguments) {
  return find_function<int(Arguments...)>(nvrtc(), name)(arguments...);
}

void require(int status) {
  if (status == 0) return;
  fail<Error>("NVRTC failed with ",
              find_function<const char*(int)>(nvrtc(), "nvrtcGetErrorString")(status));
}

std::string fetch(void* program, const char* get_size, const char* get_bytes) {
  size_t size = 0;
  require(call(get_size, program, &size));
  std::string bytes(size, '\0');
  require(call(get_bytes, program, bytes.data()));
  return bytes;
}

std::shared_ptr<void> create_program(const std::string& source) {
  std::vector<const char*> names = {"cmath", "cstdint", "cstring", "type_traits"};
  std::vector<const char*> texts(names.size(), kStandardLibrary);
  for (const Header& header : core_headers()) {
    names.push_back(header.name);
    texts.push_back(header.text);
  }
  void* program = nullptr;
  require(call("nvrtcCreateProgram", &program, source.c_str(), "scan.cu",
               static_cast<int>(names.size()), texts.data(), names.data()));
  return {program, [](void* each) { call("nvrtcDestroyProgram", &each); }};
}

/// The newest capability up to this one that NVRTC knows.
int nearest_known(int capability) {
  int count = 0;
  require(call("nvrtcGetNumSupportedArchs", &count));
  std::vector<int> known(count);
  require(call("nvrtcGetSupportedArchs", known.data()));
  std::erase_if(known, [&](int each) { return each > capability; });
  return known.empty() ? capability : known.back();
}

}  // namespace

void set_nvrtc_folders(std::vector<std::string> folders) { nvrtc_folders() = std::move(folders); }

bool has_nvrtc() { return nvrtc() != nullptr; }

std::string compile_kernel(const std::string& source, int capability) {
  if (!has_nvrtc()) {
    fail<TypeError>(
        "a fused body on a GPU needs NVRTC, but no libnvrtc.so for this driver was found; run "
        "`pip install nvidia-cuda-nvrtc-cu12`, or leave the body unfused");
  }
  const std::shared_ptr<void> program = create_program(source);
  const int known = nearest_known(capability);
  const bool makes_ptx = known != capability;
  const std::string target =
      join_text("--gpu-architecture=", makes_ptx ? "compute_" : "sm_", known);
  // The last four keep the promised bits.
  const std::array options = {target.c_str(), "--std=c++20",     "--fmad=false",
                              "--ftz=false",  "--prec-div=true", "--prec-sqrt=true"};
  if (call("nvrtcCompileProgram", program.get(), int{options.size()}, options.data()) != 0) {
    fail<Error>("NVRTC cannot compile the body for sm_", capability, ": ",
                fetch(program.get(), "nvrtcGetProgramLogSize", "nvrtcGetProgramLog").c_str());
  }
  if (makes_ptx) return fetch(program.get(), "nvrtcGetPTXSize", "nvrtcGetPTX");
  return fetch(program.get(), "nvrtcGetCUBINSize", "nvrtcGetCUBIN");
}

}  // namespace keyfold::cuda

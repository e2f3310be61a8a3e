#include "print/printer.h"

#include <ostream>

#include "core/arrays/layout.h"
#include "ops/rules.h"

namespace keyfold {
namespace print {
namespace {

std::string as_text(int64_t number) { return std::to_string(number); }
const std::string& as_text(const std::string& text) { return text; }

template <class Range>
std::string list(const Range& entries, std::string_view separator = ", ") {
  std::string text = "[";
  std::string_view before;
  for (const auto& entry : entries) {
    text.append(before).append(as_text(entry));
    before = separator;
  }
  return text + "]";
}

/// The column after the prefix and its bracket, counting characters of UTF-8.
int64_t indent_for(std::string_view prefix) {
  return 1 + std::count_if(prefix.begin(), prefix.end(), [](char c) { return (c & 0xc0) != 0x80; });
}

std::string header(const Printer& printer, const Shape& shape, DType dtype, Device device) {
  const std::string place = device.kind == DeviceKind::Cpu ? "cpu" : "gpu:" + as_text(device.index);
  return join_text(printer.prefix, "(shape=", list(shape), ", dtype=", dtype, ", place=Place(",
                   place, "), stop_gradient=", printer.stop_gradient ? "True" : "False");
}

std::string header(const Printer& printer, const Shape& shape, const Tensor& values) {
  return header(printer, shape, values.dtype(), values.device());
}

/// `text`, then the array on a new line, then the closing bracket.
std::string with_body(std::string text, const Printer& printer, const Excerpt& array) {
  const int64_t indent = indent_for(printer.prefix);
  text.append("\n").append(indent, ' ');
  append_body(text, array, indent, printer.style);
  text += ')';
  return text;
}

std::string placement_text(const Placement& placement, int rank) {
  if (const auto* shard = std::get_if<Shard>(&placement)) {
    return join_text("Shard(dim=", normalize_axis("a Shard's dim", shard->dim, "x", rank), ")");
  }
  const auto* partial = std::get_if<Partial>(&placement);
  if (partial == nullptr) return "Replicate()";
  checked_rule(partial->reduce,
               [](Reduce each) { return each >= Reduce::Sum && each <= Reduce::Mean; });
  constexpr std::array kNames = {"", "SUM", "PRODUCT", "MIN", "MAX", "AVG"};  // In Reduce's order.
  return join_text("Partial(reduce_type=", kNames[static_cast<size_t>(partial->reduce)], ")");
}

void check_mesh(const ProcessMesh& mesh, int64_t placements) {
  if (std::ssize(mesh.process_ids) != element_count(mesh.shape)) {
    fail<ValueError>("the mesh has ", mesh.process_ids.size(), " process_ids; its shape ",
                     mesh.shape, " needs ", element_count(mesh.shape));
  }
  if (std::ssize(mesh.dim_names) != mesh.shape.size() || placements != mesh.shape.size()) {
    fail<ValueError>("there are ", mesh.dim_names.size(), " dim_names and ", placements,
                     " placements; give one of each for every axis of the mesh ", mesh.shape);
  }
}

}  // namespace

std::string Printer::dense(const Excerpt& array) const {
  if (!array.elements.has_storage()) return "Tensor(Not initialized)";
  return with_body(header(*this, array.shape, array.elements) + ",", *this, array);
}

std::string Printer::sparse(const Shape& shape, std::span<const Part> parts) const {
  const int64_t indent = indent_for(prefix);
  std::string text = header(*this, shape, parts.back().array.elements);
  for (const Part& part : parts) {
    text.append(", \n").append(indent, ' ').append(part.name).append("=");
    append_body(text, part.array, indent + std::ssize(part.name) + 1, style);
  }
  text += ')';
  return text;
}

std::string Printer::selected_rows(const Tensor& rows, const Excerpt& values) const {
  return with_body(header(*this, values.shape, values.elements) +
                       ", rows=" + list(rows.to_vector<int64_t>()) + ",",
                   *this, values);
}

std::string Printer::distributed(const Excerpt& global, DType dtype, Device device,
                                 const ProcessMesh& mesh,
                                 std::span<const std::string> placements) const {
  check_mesh(mesh, std::ssize(placements));
  const std::string text = join_text(
      header(*this, global.shape, dtype, device), ", process_mesh={shape: ", list(mesh.shape, ","),
      ", process_ids: ", list(mesh.process_ids, ","), ", dim_names: ", list(mesh.dim_names, ","),
      "}, placements=", list(placements), ", GlobalDenseTensor");
  if (!global.elements.has_storage()) return text + " Not initialized)";
  return with_body(text + "=", *this, global);
}

}  // namespace print

std::string to_string(const Tensor& x, std::string_view prefix) {
  const OperatorName name("to_string");
  return print::Printer{prefix}.dense({x});
}

std::string to_string(const COO& x, std::string_view prefix) {
  const OperatorName name("to_string");
  const std::array<print::Part, 2> parts = {{{"indices", {x.indices()}}, {"values", {x.values()}}}};
  return print::Printer{prefix}.sparse(x.shape(), parts);
}

std::string to_string(const CSR& x, std::string_view prefix) {
  const OperatorName name("to_string");
  const std::array<print::Part, 3> parts = {
      {{"crows", {x.crows()}}, {"cols", {x.cols()}}, {"values", {x.values()}}}};
  return print::Printer{prefix}.sparse(x.shape(), parts);
}

std::string to_string(const SelectedRows& x, std::string_view prefix) {
  const OperatorName name("to_string");
  return print::Printer{prefix}.selected_rows(x.rows(), {x.values()});
}

std::string to_string(const DistributedTensor& x, std::string_view prefix) {
  const OperatorName name("to_string");
  if (x.global.has_storage()) {
    require_shape("global", x.global.spec(), x.shape, "the shape that was given");
    if (x.global.dtype() != x.dtype) {
      fail<TypeError>("global is ", x.global.dtype(), "; it must be ", x.dtype, ", as dtype says");
    }
  }
  std::vector<std::string> placements;
  placements.reserve(x.placements.size());
  for (const Placement& placement : x.placements) {
    placements.push_back(print::placement_text(placement, x.shape.size()));
  }
  return print::Printer{prefix}.distributed({x.global, x.shape}, x.dtype, x.global.device(), x.mesh,
                                            placements);
}

std::ostream& operator<<(std::ostream& stream, const Tensor& x) { return stream << to_string(x); }
std::ostream& operator<<(std::ostream& stream, const COO& x) { return stream << to_string(x); }
std::ostream& operator<<(std::ostream& stream, const CSR& x) { return stream << to_string(x); }
std::ostream& operator<<(std::ostream& stream, const SelectedRows& x) {
  return stream << to_string(x);
}
std::ostream& operator<<(std::ostream& stream, const DistributedTensor& x) {
  return stream << to_string(x);
}

}  // namespace keyfold

#include "cpu/fold/elements.h"
#include "cpu/keys/lookup.h"

namespace keyfold::cpu {

void gather(const Tensor& data, Keys keys, const Tensor& out) {
  const auto elements = find_elements(keys, out, data);
  if (elements && try_gather_elements(*elements, data, out)) return;
  const Rows source(data);
  const Rows target(out);
  const Ids ids = backend().ids_of(keys, data.shape()[1]);
  for_each_tile(data, ids, out, kKeyTile, [&](const LookupTile& tile) {
    pack_rows(source, source.at(tile.outer, 0), tile.offsets.data(), tile.size, out.shape()[2],
              target.at(tile.outer, tile.first));
  });
}

}  // namespace keyfold::cpu

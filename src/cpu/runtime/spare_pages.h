// Large scratch that one call has freed, kept for the next, which then pays no page faults.
#pragma once

#include <cstddef>

namespace keyfold::cpu {

/// No more than this is kept, nor more than a sixteenth of the memory that the process may use.
inline constexpr size_t kMostSpareBytes = size_t{256} << 20;

/// Takes over a mapping, and unmaps the oldest ones beyond the bound. The system may take the pages
/// back whenever it is short of memory.
void keep_spare(void* start, size_t length);

/// A kept mapping of that length, with unspecified contents, or null.
void* take_spare(size_t length);

void unmap_spares();

}  // namespace keyfold::cpu

#pragma once

#include <stdexcept>

#include "keyfold/export.h"

namespace keyfold {

/// The base of every exception that keyfold throws. No input, and no `out`, has been changed.
class KEYFOLD_API Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// A wrong element type or device.
class KEYFOLD_API TypeError : public Error {
 public:
  using Error::Error;
};

/// A wrong shape or argument.
class KEYFOLD_API ValueError : public Error {
 public:
  using Error::Error;
};

/// An index out of range. The message names the first one and its position.
class KEYFOLD_API IndexError : public Error {
 public:
  using Error::Error;
};

/// A result or scratch space that cannot be allocated.
class KEYFOLD_API MemoryError : public Error {
 public:
  using Error::Error;
};

}  // namespace keyfold

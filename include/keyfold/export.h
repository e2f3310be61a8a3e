#pragma once

/// Marks what the shared library exports; everything else is hidden.
#define KEYFOLD_API __attribute__((visibility("default")))

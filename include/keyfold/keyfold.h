// All of keyfold's C++ interface.
#pragma once

#include "keyfold/count.h"
#include "keyfold/cumulative.h"
#include "keyfold/error.h"
#include "keyfold/print.h"
#include "keyfold/program.h"
#include "keyfold/runtime.h"
#include "keyfold/sampled_dot.h"
#include "keyfold/scan.h"
#include "keyfold/scatter.h"
#include "keyfold/segment.h"
#include "keyfold/sparse.h"

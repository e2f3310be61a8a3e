#pragma once

#include <functional>

#include "keyfold/scan.h"
#include "ops/scan/scan_rules.h"

namespace keyfold {

/// A fused scan in two stages, for callers that own the results' memory or watch for interrupts.
class KEYFOLD_API FusedScan {
 public:
  /// Checks everything, and runs nothing.
  FusedScan(Program body, std::vector<Tensor> states, std::vector<Tensor> inputs,
            ScanOptions options, std::vector<Tensor> captures,
            EmptyExtreme empty = EmptyExtreme::Error);

  /// The results' types and shapes, with every dimension known.
  const infer::ScanResult& specs() const { return specs_; }

  /// `poll` is called now and then on this thread during a long scan, and may throw to end it.
  ScanResult run(const std::function<void()>& poll = {}) const;

  /// `out` matches specs(), is contiguous and aligned, and overlaps nothing else.
  void run_into(const ScanResult& out, const std::function<void()>& poll = {}) const;

 private:
  Program body_;
  std::vector<Tensor> states_;
  std::vector<Tensor> inputs_;
  std::vector<Tensor> captures_;
  ScanOptions options_;
  infer::ScanResult specs_;
  std::vector<Spec> values_;  ///< Of each node of the body.
};

}  // namespace keyfold

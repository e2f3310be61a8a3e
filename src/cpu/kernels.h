// The CPU's kernels; core/backend.h has their contracts.
#pragma once

#include "core/backend.h"

namespace keyfold::cpu {

const Backend& backend();

int64_t largest_key(const Ids& ids);
bool may_be_out_of_range(const Ids& ids);
Tensor locate(const Tuples& tuples);
void drop_with_rows(const Tensor& keys, const Ids& rows);
Groups group(const Ids& ids, GroupLayout layout);
void group_sizes(const Groups& groups, const Tensor& sizes);
Tensor ungroup(const Groups& groups);
void fold(const Fold& fold, const Groups& groups);
void fold_planned(const Fold& fold, const Groups& groups);
void fold_ids(const Fold& fold, const Ids& ids);
void assign(const Assign& assign, const Ids& ids);
void count(const Ids& ids, const Tensor& out);
void gather(const Tensor& data, const Ids& ids, const Tensor& out);
void softmax(const Softmax& softmax, const Ids& ids);
bool try_gather_elements(const Tensor& data, const Tensor& indices, int64_t axis,
                         const Tensor& out);
bool try_scatter_elements(const Tensor& data, const Tensor& indices, const Tensor& updates,
                          Reduce reduce, int64_t axis, const Tensor& out);
void dot(const Dot& dot);
void prefix(const Prefix& prefix);
void scan(const Scan& scan);

}  // namespace keyfold::cpu

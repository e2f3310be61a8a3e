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
Tensor ungroup(const Groups& groups);
std::optional<Ids> rank_if_few(const Tensor& values);
bool shares_groups(const Fold& fold, const Ids& ids);
void fold(const Fold& fold, Keys keys);
void settle(const Settle& settle);
void assign(const Assign& assign, Keys keys);
void count(Keys keys, const Tensor& out, bool out_is_new = false);
void gather(const Tensor& data, Keys keys, const Tensor& out);
void softmax(const Softmax& softmax, const Ids& ids);
void dot(const Dot& dot);
void prefix(const Prefix& prefix);
bool prefix_by_key(const Prefix& prefix, Keys keys, int64_t limit);
void scan(const Scan& scan);

}  // namespace keyfold::cpu

// The work behind each function of Backend, whose comments say what it does.
#pragma once

#include "core/backend.h"
#include "cuda/runtime/queue.h"

namespace keyfold::cuda {

void copy(const Queue& queue, const Tensor& from, const Tensor& to);
void fill(const Queue& queue, const Tensor& to, const Element& value);

Survey survey(const Queue& queue, const Ids& ids);
bool may_be_out_of_range(const Queue& queue, const Ids& ids);
Tensor locate(const Queue& queue, const Tuples& tuples);
void drop_with_rows(const Queue& queue, const Tensor& keys, const Ids& rows);

Groups group(const Queue& queue, const Ids& ids, GroupLayout layout);
void group_sizes(const Queue& queue, const Groups& groups, const Tensor& sizes);
Tensor ungroup(const Queue& queue, const Groups& groups);

void fold(const Queue& queue, const Fold& fold, const Groups& groups);
void fold_ids(const Queue& queue, const Fold& fold, const Ids& ids);
void settle(const Queue& queue, const Settle& settle);
void assign(const Queue& queue, const Assign& assign, const Ids& ids);
void count(const Queue& queue, const Ids& ids, const Tensor& out);

void gather(const Queue& queue, const Tensor& data, const Ids& ids, const Tensor& out);
void softmax(const Queue& queue, const Softmax& softmax, const Ids& ids);

void dot(const Queue& queue, const Dot& dot);
void prefix(const Queue& queue, const Prefix& prefix);
void scan(const Queue& queue, const Scan& scan);

}  // namespace keyfold::cuda

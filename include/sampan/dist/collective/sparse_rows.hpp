// Row-sparse gradients: the ranks name their rows, and sum a matrix of just those that any has named.
#pragma once

#include <algorithm>
#include <cstdint>
#include <sampan/dist/collective/communicator.hpp>
#include <sampan/dist/collective/statement.hpp>
#include <vector>

namespace sampan::detail {

/// Adds a leaf's gradient to a statement, and leaves it dense or in one piece of distinct rows.
void state_gradient(Leaf& leaf, Statement& statement);

/// For each parameter, the rows that any rank has named, ascending.
std::vector<std::vector<std::int64_t>> named_rows(const Statements& all, const std::vector<Leaf*>& leaves);

/// The result's values are in the communicator's memory, and hold the sum after its `wait`.
RowGradient start_row_sum(Communicator& communicator, const Leaf& leaf, const std::vector<std::int64_t>& rows,
                          const Contribution& own);

}  // namespace sampan::detail

#if !defined(SAMPAN_COMPILED_JOBS)
#include <sampan/dist/collective/impl/sparse_rows.ipp>
#endif

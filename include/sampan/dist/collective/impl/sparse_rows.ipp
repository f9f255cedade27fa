// The bodies of dist/collective/sparse_rows.hpp.
#pragma once

#include <sampan/dist/collective/sparse_rows.hpp>

namespace sampan::detail {

SAMPAN_BODY void state_gradient(Leaf& leaf, Statement& statement) {
  if (leaf.frozen || !leaf.has_gradient()) return statement.gradients.push_back(GradientKind::none);
  leaf.settle_gradient(false);
  if (leaf.gradient.defined()) return statement.gradients.push_back(GradientKind::dense);
  statement.gradients.push_back(GradientKind::rows);
  RowGradient& piece = leaf.row_gradients.front();
  const Array rows = in_memory(Cpu::memory(), piece.rows);
  const std::int64_t* const first = rows.data<std::int64_t>();
  const Index count = std::lower_bound(first, first + rows.size(), no_row) - first;
  piece = {piece.rows.sliced(0, 0, count), piece.values.sliced(0, 0, count)};
  statement.rows.push_back(count);
  statement.rows.insert(statement.rows.end(), first, first + count);
}

SAMPAN_BODY std::vector<std::vector<std::int64_t>> named_rows(const Statements& all, const std::vector<Leaf*>& leaves) {
  std::vector<std::vector<std::int64_t>> named(leaves.size());
  for (const Statement& statement : all) {
    auto next = statement.rows.begin();
    for (std::size_t i = 0; i < statement.gradients.size(); ++i) {
      if (statement.gradients[i] != GradientKind::rows) continue;
      if (next == statement.rows.end() || *next < 0 || *next >= statement.rows.end() - next)
        Statement::report_garbled();
      const Index count = *next++;
      std::vector<std::int64_t>& rows = named[i];
      rows.insert(rows.end(), next, next + count);
      next += count;
      std::inplace_merge(rows.begin(), rows.end() - count, rows.end());
      rows.erase(std::unique(rows.begin(), rows.end()), rows.end());
      const Dims& table = leaves[i]->value.dims();
      const auto is_outside = [&](std::int64_t row) { return row < 0 || row >= table[0]; };
      if (table.rank() != 2 || std::ranges::any_of(rows, is_outside)) Statement::report_garbled();
    }
  }
  return named;
}

SAMPAN_BODY RowGradient start_row_sum(Communicator& communicator, const Leaf& leaf,
                                      const std::vector<std::int64_t>& rows, const Contribution& own) {
  Memory& memory = communicator.memory();
  const Index count = std::ssize(rows);
  const Array sum = Array::zeros(memory, leaf.value.dtype(), {count, leaf.value.dims()[1]});
  if (!leaf.frozen && !leaf.row_gradients.empty() && own.weight != 0) {
    const RowGradient& piece = leaf.row_gradients.front();
    const Array positions = piece.rows.copied_to(Cpu::memory());
    for (Index i = 0; i < positions.size(); ++i) {
      std::int64_t& entry = positions.data<std::int64_t>()[i];
      entry = std::ranges::lower_bound(rows, entry) - rows.begin();
    }
    const CollectiveKernels kernels = communicator.kernels(sum.dtype());
    kernels.add_rows(sum, in_memory(memory, positions), in_memory(memory, piece.values));
    kernels.scale(sum, own.factor, sum);
  }
  communicator.start_sum(sum);
  return {Array::from_host(leaf.value.memory(), DType::i64, {count}, rows.data()), sum};
}

}  // namespace sampan::detail

// Keeps the buffers of a job's models, such as batch-norm statistics, the same on all ranks.
#pragma once

#include <algorithm>
#include <cstdint>
#include <map>
#include <sampan/dist/collective/communicator.hpp>
#include <sampan/dist/collective/statement.hpp>
#include <vector>

namespace sampan::detail {

class SharedBuffers {
 public:
  /// All ranks hold the same values in it now.
  void add(const Array& array);

  /// Since they were last the same.
  std::vector<std::uint8_t> written() const;

  /// A buffer that any rank has written becomes the mean by the ranks' samples if it holds float or double, and else
  /// the leader's.
  void reconcile(Communicator& communicator, const Statements& all, std::size_t leader);

 private:
  struct Buffer {
    Array array;
    std::uint64_t version;
  };

  static void for_each_part(const Array& packed, const std::vector<Buffer*>& buffers,
                            void (*visit)(const Array& part, Buffer& buffer));

  /// The mean is that of the differences from the leader, so that what all agree on keeps its bits.
  static Array agree_on(Communicator& communicator, const Array& own, Index leader, double share);

  std::vector<Buffer> buffers_;
};

}  // namespace sampan::detail

#if !defined(SAMPAN_COMPILED_JOBS)
#include <sampan/dist/collective/impl/shared_buffers.ipp>
#endif

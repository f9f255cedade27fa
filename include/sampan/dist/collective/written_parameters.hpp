// Ranks exchange only gradients, so a parameter that the program wrote differently on them would stay different.
#pragma once

#include <cstdint>
#include <sampan/dist/collective/communicator.hpp>
#include <sampan/dist/collective/statement.hpp>
#include <sampan/optim/engine.hpp>
#include <string>
#include <vector>

namespace sampan::detail {

class WrittenParameters {
 public:
  /// All ranks hold the same values now.
  explicit WrittenParameters(OptimizerEngine& engine);

  /// Adds those that have been written since `accept`, as parameters of optimizer number `subject`.
  void state(std::int64_t subject, Statement& statement) const;

  /// Throws a JobError on all ranks if a parameter that any has stated differs between them. If none has stated one,
  /// nothing is sent.
  void compare(Communicator& communicator, const Statements& all, std::int64_t subject) const;

  /// After an update, which all ranks have made alike.
  void accept();

 private:
  struct Parameter {
    std::string name;
    Array value;
    std::uint64_t version;
  };

  std::vector<Parameter> parameters_;
};

}  // namespace sampan::detail

#if !defined(SAMPAN_COMPILED_JOBS)
#include <sampan/dist/collective/impl/written_parameters.ipp>
#endif

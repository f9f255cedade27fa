// The names in a table that a model depends on: of its features, and those that its columns of words can hold.
#pragma once

#include <map>
#include <sampan/tensor/members.hpp>
#include <sampan/tensor/saved_state.hpp>
#include <string>
#include <string_view>
#include <vector>

namespace sampan::io {

/// The order of a table's features, and the names of each column of words. A name's number is its place in its list. As
/// a member of a model, in SAMPAN_MEMBERS, it is saved with the weights and in checkpoints. A load fills an empty one,
/// and refuses a file whose names differ from those of one that is filled. A `partial` load keeps the model's, and
/// reports the difference. They are matched by their members' names, which a WeightMap does not change; a whole load
/// matches the file's only one with the model's only one.
class Categories {
 public:
  using Columns = std::map<std::string, std::vector<std::string>>;

  Categories() = default;
  /// A column has at least one name, and none twice.
  explicit Categories(Columns columns, std::vector<std::string> features = {});

  const Columns& columns() const { return columns_; }
  /// The columns that the features come from, in order. Empty if the table had no header.
  const std::vector<std::string>& features() const { return features_; }
  /// The names of a column, whose own name can be in any case. Null if it has none.
  const std::vector<std::string>* find(const std::string& column) const;
  /// The same, but it throws a ValueError.
  const std::vector<std::string>& operator[](const std::string& column) const;

  bool operator==(const Categories&) const = default;

  SAMPAN_MEMBERS()
  void save_state(StateWriter& writer) const;
  void load_state(StateReader& reader);

  /// `{"format": 1, "columns": {"kind": ["ash", "elm"]}, "features": ["height"]}`
  std::string to_json() const;
  /// Throws an IoError.
  static Categories from_json(std::string_view json);

  /// Where the names of a `saved` model first differ from these. Empty if they do not, or if there are none here yet.
  std::string conflict_with(const Categories& saved) const;

 private:
  Columns columns_;
  std::vector<std::string> features_;
};

}  // namespace sampan::io

#if !defined(SAMPAN_COMPILED_IO)
#include <sampan/io/tables/impl/categories.ipp>
#endif

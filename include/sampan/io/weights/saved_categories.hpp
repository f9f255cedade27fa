// A model's Categories in the metadata of a file of weights.
#pragma once

#include <concepts>
#include <map>
#include <sampan/io/tables/categories.hpp>
#include <sampan/io/weights/load_report.hpp>
#include <sampan/io/weights/safetensors_reader.hpp>
#include <string>
#include <type_traits>
#include <vector>

namespace sampan::detail {

/// By the member's name. The pointers are to const if the model is const.
template <Module M>
auto collect_categories(M& model) {
  std::map<std::string, std::conditional_t<std::is_const_v<M>, const io::Categories*, io::Categories*>> found;
  detail::visit(model, [&]<class Part>([[maybe_unused]] const std::string& name, [[maybe_unused]] Part& part) {
    if constexpr (std::same_as<std::remove_const_t<Part>, io::Categories> &&
                  (std::is_const_v<M> || !std::is_const_v<Part>)) {
      found[name.empty() ? "this" : name] = &part;
    }
  });
  return found;
}

io::Metadata with_categories(io::Metadata metadata, const std::map<std::string, const io::Categories*>& members);

/// By the member's name. `prefix` is that of a model's tensors in a checkpoint, and is empty for a file of weights.
std::map<std::string, io::Categories> saved_categories(const io::SafetensorsReader& file, const std::string& prefix);

/// What loading a file does to a model's Categories. Names that do not fit are refused; a `partial` load, as for a new
/// head, leaves the member as it is and reports that.
class CategoriesPlan {
 public:
  CategoriesPlan(const io::SafetensorsReader& file, const std::string& prefix,
                 const std::map<std::string, io::Categories*>& members, bool partial);

  /// For when the tensors have loaded. Adds what it leaves out to their `report`.
  io::LoadReport apply(io::LoadReport report) const;

 private:
  std::map<io::Categories*, io::Categories> changes_;
  std::vector<std::string> unexpected_;
  std::vector<std::string> conflicting_;
};

}  // namespace sampan::detail

#if !defined(SAMPAN_COMPILED_IO)
#include <sampan/io/weights/impl/saved_categories.ipp>
#endif

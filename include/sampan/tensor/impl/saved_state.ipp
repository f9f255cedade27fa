// The bodies of tensor/saved_state.hpp.
#pragma once

#include <sampan/tensor/saved_state.hpp>

namespace sampan::detail {

SAMPAN_BODY SavedArray::SavedArray(const std::string& name, Array shared, const Dims& axes)
    : array(std::move(shared)), file_axes(axes) {
  if (!array.defined() || !array.is_contiguous()) {
    fail<ValueError>("saved state: '", name, "' ",
                     array.defined() ? "is a view with gaps; use a contiguous tensor" : "holds nothing");
  }
  while (file_axes.rank() < array.rank()) file_axes.push_back(file_axes.rank());
}

SAMPAN_BODY std::vector<std::string> StateLoad::unclaimed() const {
  std::vector<std::string> names;
  for (const auto& [name, value] : values) {
    if (!claimed.contains(name)) names.push_back(name);
  }
  for (const auto& [name, stored] : arrays) {
    if (!claimed.contains(name)) names.push_back(name);
  }
  return names;
}

}  // namespace sampan::detail

namespace sampan {

SAMPAN_BODY StateWriter::StateWriter(detail::SavedState& state, std::string prefix)
    : state_(&state), prefix_(std::move(prefix)) {}

SAMPAN_BODY void StateWriter::text(const std::string& name, std::string value) {
  state_->values.insert_or_assign(unused(name), detail::SavedValue(std::move(value)));
}

SAMPAN_BODY void StateWriter::array(const std::string& name, const detail::Array& contiguous, const Dims& file_axes) {
  state_->arrays.emplace(unused(name), detail::SavedArray(name, contiguous, file_axes));
}

SAMPAN_BODY std::string StateWriter::unused(const std::string& name) const {
  std::string full = prefix_ + name;
  if (state_->values.contains(full) || state_->arrays.contains(full)) {
    detail::fail<ValueError>("save_state: the name '", full, "' is used twice");
  }
  return full;
}

SAMPAN_BODY bool StateReader::has(const std::string& name) const {
  return load_->values.contains(prefix_ + name) || load_->arrays.contains(prefix_ + name);
}

SAMPAN_BODY Dims StateReader::dims(const std::string& name) const {
  const auto found = load_->arrays.find(prefix_ + name);
  if (found == load_->arrays.end()) detail::fail<IoError>("the file has no tensor '", prefix_ + name, "'");
  return found->second.dims;
}

// These throw IoError if there is no such value.
SAMPAN_BODY std::string StateReader::text(const std::string& name) { return claim<std::string>(name, "text"); }

SAMPAN_BODY void StateReader::array(const std::string& name, const detail::Array& target, const Dims& file_axes) {
  const std::string full = prefix_ + name;
  detail::SavedArray wanted(full, target, file_axes);
  const auto found = load_->arrays.find(full);
  if (found == load_->arrays.end()) {
    load_->mismatches.push_back(detail::text("missing from the file: '", full, "'"));
    return;
  }
  load_->claimed.insert(full);
  const auto& [dtype, stored_dims] = found->second;
  if (dtype == target.dtype() && stored_dims == wanted.file_dims()) {
    load_->targets.emplace_back(full, std::move(wanted));
  } else {
    load_->mismatches.push_back(detail::text("'", full, "' is ", name_of(dtype), " ", stored_dims, " in the file, but ",
                                             name_of(target.dtype()), " ", wanted.file_dims(), " here"));
  }
}

SAMPAN_BODY void StateWriter::integer(const std::string& name, std::int64_t value) {
  state_->values.insert_or_assign(unused(name), detail::SavedValue(value));
}

SAMPAN_BODY void StateWriter::real(const std::string& name, double value) {
  state_->values.insert_or_assign(unused(name), detail::SavedValue(value));
}

SAMPAN_BODY StateReader::StateReader(detail::StateLoad& load, std::string prefix)
    : load_(&load), prefix_(std::move(prefix)) {}

SAMPAN_BODY std::int64_t StateReader::integer(const std::string& name) { return claim<std::int64_t>(name, "integer"); }

SAMPAN_BODY double StateReader::real(const std::string& name) { return claim<double>(name, "real number"); }

SAMPAN_BODY void StateReader::on_commit(std::function<void()> change) { load_->commits.push_back(std::move(change)); }

}  // namespace sampan

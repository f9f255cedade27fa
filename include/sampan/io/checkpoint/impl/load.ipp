// The bodies of io/checkpoint/load.hpp.
#pragma once

#include <sampan/io/checkpoint/load.hpp>

namespace sampan::detail::checkpoint {

SAMPAN_BODY Load::Load(const Contents& contents, const std::vector<Object<StateReader>>& objects,
                       const Trainer& trainer)
    : contents_(contents), share_(contents, trainer) {
  for (const Object<StateReader>& object : objects) {
    if (object.transfer) ask(object);
  }
  for (const std::string& name : share_.names()) {
    const auto is_it = [&](const Object<StateReader>& object) { return object.name == name; };
    if (std::any_of(objects.begin(), objects.end(), is_it)) continue;
    fault(name, text("only in the file; pass that object too, or io::skip(\"", name, "\")"));
  }
  check_ties();
  if (!faults_.empty()) {
    fail<IoError>(contents.source, ": the checkpoint does not fit, and nothing was changed:", faults_);
  }
  // There is one copy of each, which rank 0 fills.
  if (trainer.rank > 0) {
    std::erase_if(targets_, [](const auto& named) { return named.second.array.memory().is_remote(); });
  }
}

SAMPAN_BODY std::set<std::string> Load::tensors() const {
  std::set<std::string> names;
  for (const auto& [name, target] : targets_) names.insert(name);
  return names;
}

SAMPAN_BODY void Load::apply(const File& file) const {
  apply([&](const std::string& name, const Scratch<std::byte>& buffer, const Take& take) {
    file.read(name, buffer, take);
  });
}

SAMPAN_BODY void Load::apply(const Read& read) const {
  // Allocated first, since running out of memory later would leave some objects loaded.
  const Scratch<std::byte> buffer(piece_bytes);
  std::size_t staging_bytes = 0;
  for (const auto& [name, target] : targets_) {
    if (needs_staging(target)) staging_bytes = std::max(staging_bytes, target.array.bytes());
  }
  const Scratch<std::byte> staging(static_cast<Index>(staging_bytes));
  for (const auto& [name, target] : targets_) fill(read, name, target, buffer, staging);
  for (const std::function<void()>& commit : commits_) commit();
}

SAMPAN_BODY void Load::fault(const std::string& object, const std::string& what) {
  faults_ += text("\n  ", object, ": ", printable(what, 4096));
}

SAMPAN_BODY void Load::ask(const Object<StateReader>& object) {
  const StateLoad* const stored = share_.find(object.name);
  if (stored == nullptr && object.may_lack) return;
  if (stored == nullptr) return fault(object.name, text("not in the file, which has ", listed(share_.names())));
  StateLoad load = *stored;
  StateReader reader(load);
  try {
    object.transfer(reader);
    for (const std::string& name : load.unclaimed()) load.mismatches.push_back(text("only in the file: '", name, "'"));
  } catch (const IoError& error) {
    load.mismatches.emplace_back(error.what());
  }
  for (const std::string& mismatch : load.mismatches) fault(object.name, mismatch);
  for (auto& [name, target] : load.targets) {
    targets_.emplace_back(share_.place_of(object.name + '/' + name), std::move(target));
  }
  for (std::function<void()>& commit : load.commits) commits_.push_back(std::move(commit));
}

SAMPAN_BODY void Load::check_ties() {
  std::map<std::pair<const Memory*, const void*>, const std::pair<std::string, SavedArray>*> first_at;
  for (const auto& named : targets_) {
    const auto& [name, target] = named;
    if (target.array.size() == 0) continue;
    const auto& [twin_name, twin] =
        *first_at.emplace(std::pair(&target.array.memory(), target.array.address()), &named).first->second;
    if (twin.file_axes != target.file_axes || contents_.checksums.at(twin_name) == contents_.checksums.at(name)) {
      continue;
    }
    faults_ += text("\n  ", in_quotes(twin_name), " and ", in_quotes(name), " are tied here, but differ in the file");
  }
}

SAMPAN_BODY bool Load::needs_staging(const SavedArray& target) {
  return !target.array.memory().is_host() && !target.array.permuted(target.file_axes).is_contiguous();
}

SAMPAN_BODY void Load::fill(const Read& read, const std::string& name, const SavedArray& target,
                            const Scratch<std::byte>& buffer, const Scratch<std::byte>& staging) {
  const Array& array = target.array;
  const bool staged = needs_staging(target);
  const Array dense = staged ? Array::borrowed(Cpu::memory(), array.dtype(), array.dims(), staging.data()) : array;
  const Array as_in_file = dense.permuted(target.file_axes);
  const std::size_t width = size_of(array.dtype());
  read(name, buffer, [&](std::size_t offset, std::span<const std::byte> piece) {
    if (as_in_file.is_contiguous()) {
      dense.memory().upload(dense.data<std::byte>() + offset, piece.data(), piece.size());
    } else {
      scatter_elements(piece.data(), as_in_file, static_cast<Index>(offset / width),
                       static_cast<Index>(piece.size() / width));
    }
  });
  if (staged) array.memory().upload(array.address(), staging.data(), array.bytes());
  array.mark_changed();
}

}  // namespace sampan::detail::checkpoint

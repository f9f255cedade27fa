// The bodies of dist/job_checkpoints/delivery.hpp.
#pragma once

#include <sampan/dist/job_checkpoints/delivery.hpp>

namespace sampan::detail::checkpoint {

SAMPAN_BODY void pack_info(StatePacker& packer, const std::optional<io::CheckpointInfo>& info) {
  packer.integer(info ? 1 : 0);
  if (!info) return;
  packer.text(utf8_of(info->path));
  packer.integer(info->step);
  packer.value(info->score ? SavedValue(*info->score) : SavedValue());
  packer.integer(info->readable ? 1 : 0);
}

SAMPAN_BODY std::optional<io::CheckpointInfo> unpack_info(StateUnpacker& packed) {
  if (packed.integer() == 0) return std::nullopt;
  io::CheckpointInfo info{packed.text(), packed.integer()};
  if (const SavedValue score = packed.value(); std::holds_alternative<double>(score))
    info.score = std::get<double>(score);
  info.readable = packed.integer() != 0;
  return info;
}

SAMPAN_BODY std::vector<std::string> unpack_texts(StateUnpacker& packed) {
  std::vector<std::string> texts;
  for (std::int64_t left = packed.integer(); left > 0; --left) texts.emplace_back(packed.text());
  return texts;
}

SAMPAN_BODY void pack_contents(StatePacker& packer, const Contents& contents) {
  packer.text(contents.source);
  pack_texts(packer, contents.names);
  packer.integer(std::ssize(contents.objects));
  for (const auto& [object, load] : contents.objects) {
    packer.text(object);
    packer.values(load.values);
    packer.integer(std::ssize(load.arrays));
    for (const auto& [name, stored] : load.arrays) {
      packer.text(name);
      packer.layout(stored);
      packer.text(contents.checksums.at(text(object, "/", name)));
    }
  }
}

SAMPAN_BODY Contents unpack_contents(StateUnpacker& packed) {
  Contents contents{std::string(packed.text()), unpack_texts(packed), {}, {}};
  for (std::int64_t objects = packed.integer(); objects > 0; --objects) {
    const std::string object(packed.text());
    StateLoad& load = contents.objects[object];
    load.values = packed.values();
    for (std::int64_t arrays = packed.integer(); arrays > 0; --arrays) {
      const std::string name(packed.text());
      load.arrays.emplace(name, packed.layout());
      contents.checksums.emplace(text(object, "/", name), packed.text());
    }
  }
  return contents;
}

SAMPAN_BODY StateUnpacker from_rank_zero(const JointWork::Gathered& gathered) {
  const std::optional<std::string>& bytes = gathered.front();
  if (!bytes) fail<JobError>("resume: the job has lost trainer 0, which reads the checkpoint");
  return StateUnpacker(*bytes);
}

SAMPAN_BODY std::map<std::string, std::string> deliver_tensors(const JointWork& joint, const File* file,
                                                               const Contents& contents,
                                                               const JointWork::Gathered& asked) {
  std::map<std::string, std::size_t> due;  // the bytes of each
  std::map<std::string, std::string> own;
  for (Index rank = 1; rank < std::ssize(asked); ++rank) {
    const std::optional<std::string>& names = asked[static_cast<std::size_t>(rank)];
    if (!names) continue;
    StateUnpacker packed(*names);
    for (const std::string& name : unpack_texts(packed)) {
      const std::size_t slash = name.find('/');
      const auto& [dtype, dims] = contents.objects.at(name.substr(0, slash)).arrays.at(name.substr(slash + 1));
      due[name] = static_cast<std::size_t>(dims.product()) * size_of(dtype);
      if (rank == joint.rank()) own[name].reserve(due[name]);
    }
  }

  struct Range {
    const std::string* name;
    std::size_t offset;
    std::size_t count;
  };
  std::size_t offset = 0;
  for (auto next = due.begin(); next != due.end();) {
    std::vector<Range> ranges;
    // Half, since the lengths go with them. More would only take one more round.
    for (std::size_t room = joint.piece_bytes() / 2; room > 0 && next != due.end();) {
      ranges.push_back({&next->first, offset, std::min(room, next->second - offset)});
      room -= ranges.back().count;
      offset += ranges.back().count;
      if (offset < next->second) continue;
      offset = 0;
      ++next;
    }
    const JointWork::Gathered sent = joint.run([&](StatePacker& packer) {
      if (file == nullptr) return;
      for (const Range& range : ranges) {
        std::string piece(range.count, '\0');
        file->read_range(*range.name, range.offset, piece.data(), piece.size());
        packer.text(piece);
      }
    });
    StateUnpacker packed = from_rank_zero(sent);
    for (const Range& range : ranges) {
      const std::string_view piece = packed.text();
      if (const auto wanted = own.find(*range.name); wanted != own.end()) wanted->second += piece;
    }
  }
  return own;
}

}  // namespace sampan::detail::checkpoint

// The bodies of dist/job_checkpoints/job_folder.hpp.
#pragma once

#include <sampan/dist/job_checkpoints/job_folder.hpp>
#include <sampan/engine/trainer_random.hpp>

namespace sampan::detail::checkpoint {

SAMPAN_BODY JobFolder::JobFolder(dist::Job& job, std::filesystem::path path, const io::CheckpointFolderOptions& options)
    : job_(job), path_(std::move(path)), options_(options) {
  const JointWork joint(job, "JobCheckpoints");
  for (bool done = false; !done;) {
    const Index writer = JointWork::lowest_present(joint.run([](StatePacker&) {}));
    done = conclude(joint, writer, [] {});
  }
}

SAMPAN_BODY std::filesystem::path JobFolder::save(const Request& own, const Objects& objects) {
  const JointWork joint(job_, "JobCheckpoints::save");
  while (true) {
    const Round round = open_round(joint, own);
    // If the writer is lost on the way, the next one starts again.
    if (!write(joint, round, objects)) continue;
    own_step_ = own.step;
    continues_run_ = true;
    if (!own.is_last || round.joint.is_last) return path_ / file_name(round.joint.step);
  }
}

SAMPAN_BODY io::ResumeReport JobFolder::resume(const std::vector<Object<StateReader>>& objects) {
  const JointWork joint(job_, "JobCheckpoints::resume");
  const bool reads = job_.rank() == 0;
  from_rank_zero(joint.run([](StatePacker&) {}));

  io::CheckpointFolder::Newest newest;
  std::optional<File> file;
  const JointWork::Gathered found = joint.run([&](StatePacker& packer) {
    if (!reads) return;
    newest = folder().newest_sound();
    pack_info(packer, newest.report.loaded);
    pack_texts(packer, newest.report.damaged);
    if (newest.reader) pack_contents(packer, file.emplace(*newest.reader).contents());
  });
  StateUnpacker packed = from_rank_zero(found);
  io::ResumeReport report{unpack_info(packed), unpack_texts(packed)};
  if (!report.loaded) return report;
  const Contents contents = unpack_contents(packed);

  std::optional<Load> load;
  const JointWork::Gathered asked = joint.run([&](StatePacker& packer) {
    pack_texts(packer, load.emplace(contents, objects, Trainer{job_.rank(), job_.size()}).tensors());
  });
  // Held until all have theirs, so that either every trainer loads or none does.
  const auto tensors = deliver_tensors(joint, file ? &*file : nullptr, contents, asked);
  from_rank_zero(
      joint.run([&](StatePacker&) { std::ranges::for_each(newest.damaged, io::CheckpointFolder::set_aside); }));
  if (!load || !conclude(
                   joint, 0, [&] { apply(*load, file, tensors); }, true)) {
    fail<JobError>("resume: the job has lost trainer 0 while it loaded the checkpoint");
  }
  // A trainer that the file lacks has taken the writer's place in the random stream.
  set_random_state(for_this_trainer(random_state()));
  continues_run_ = true;
  own_step_ = report.loaded->step = load->step().value_or(report.loaded->step);
  return report;
}

SAMPAN_BODY io::CheckpointFolder& JobFolder::folder() {
  if (!folder_) folder_.emplace(io::CheckpointFolder(path_, options_, was_opened_));
  if (continues_run_) folder_->continues_run_ = true;
  return *folder_;
}

SAMPAN_BODY bool JobFolder::conclude(const JointWork& joint, Index writer, const std::function<void()>& work,
                                     bool everyone) {
  const JointWork::Gathered results = joint.run([&](StatePacker& packer) {
    if (everyone || job_.rank() == writer) work();
    if (job_.rank() != writer) return;
    const io::CheckpointFolder::Standing standing = folder().standing(folder().known());
    pack_info(packer, standing.latest);
    pack_info(packer, standing.best);
    pack_texts(packer, std::vector{standing.objection});
  });
  const std::optional<std::string>& listing = results.at(static_cast<std::size_t>(writer));
  if (!listing) return false;
  StateUnpacker packed(*listing);
  standing_ = {unpack_info(packed), unpack_info(packed), unpack_texts(packed).at(0)};
  was_opened_ = true;
  return true;
}

SAMPAN_BODY JobFolder::Round JobFolder::open_round(const JointWork& joint, const Request& own) const {
  const JointWork::Gathered requests = joint.run([&](StatePacker& packer) {
    if (own.step < 0) fail<ValueError>("JobCheckpoints: the step must be 0 or more, but is ", own.step);
    if (own.step < own_step_) {
      fail<IoError>(display_name(path_), ": cannot save step ", own.step, " after step ", own_step_);
    }
    packer.integer(own.step);
    packer.value(own.score);
    packer.integer(own.is_last ? 1 : 0);
  });
  Round round{.writer = JointWork::lowest_present(requests)};
  for (const std::optional<std::string>& request : requests) {
    round.steps.push_back(0);
    if (!request) continue;
    StateUnpacker packed(*request);
    round.steps.back() = packed.integer();
    round.joint.step = std::max(round.joint.step, round.steps.back());
    const double score = std::get<double>(packed.value());
    if (is_nan(round.joint.score)) round.joint.score = score;
    if (packed.integer() == 0) round.joint.is_last = false;
  }
  // The trainer that was furthest ahead may have gone since.
  if (continues_run_ && standing_.latest) round.joint.step = std::max(round.joint.step, standing_.latest->step);
  return round;
}

SAMPAN_BODY bool JobFolder::write(const JointWork& joint, const Round& round, const Objects& objects) {
  const bool writes = job_.rank() == round.writer;
  const auto writer = static_cast<std::size_t>(round.writer);
  std::optional<Snapshot> taken;
  const JointWork::Gathered digests = joint.run([&](StatePacker& packer) {
    const Snapshot& own = taken.emplace(objects);
    if (writes && job_.size() > 1) packer.values(digest_of(own.state));
  });
  const std::optional<std::string>& digest = digests.at(writer);
  if (!digest || !taken) return false;
  Snapshot& snapshot = *taken;
  JointWork::Gathered parts = joint.run(
      [&](StatePacker& packer) {
        packer.state(writes ? SavedState() : trainer_part(snapshot, StateUnpacker(*digest).values()));
      },
      writes);
  return conclude(joint, round.writer, [&] {
    if (job_.size() > 1 || round.steps.front() != round.joint.step)
      add_trainers(snapshot.state, round, std::move(parts));
    folder().save_snapshot(round.joint.step, round.joint.score, snapshot);
  });
}

SAMPAN_BODY void JobFolder::add_trainers(SavedState& state, const Round& round, JointWork::Gathered parts) const {
  state.values.emplace(text(job_name, "/", job_trainers), job_.size());
  for (std::size_t rank = 0; rank < parts.size(); ++rank) {
    const std::optional<std::string> part = std::exchange(parts[rank], std::nullopt);
    if (part) add_trainer(state, static_cast<Index>(rank), round.steps[rank], StateUnpacker(*part).state());
  }
}

SAMPAN_BODY void JobFolder::apply(const Load& load, const std::optional<File>& file,
                                  const std::map<std::string, std::string>& tensors) {
  if (file) return load.apply(*file);
  load.apply([&](const std::string& name, const Scratch<std::byte>& buffer, const Load::Take& take) {
    const std::string& bytes = tensors.at(name);
    // Through the buffer, which is aligned for any element.
    for (std::size_t offset = 0; offset < bytes.size(); offset += piece_bytes) {
      take(offset, {buffer.data(), bytes.copy(reinterpret_cast<char*>(buffer.data()), piece_bytes, offset)});
    }
  });
}

}  // namespace sampan::detail::checkpoint

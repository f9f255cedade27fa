// Everything that a run needs to go on, in one safetensors file.
#pragma once
#include <sampan/core/begin_header.inc>

#include <filesystem>
#include <sampan/io/checkpoint/load.hpp>
#include <sampan/io/checkpoint/save.hpp>
#include <utility>

namespace sampan::io {

/// `io::save_checkpoint("run/last.safetensors", net, opt, loader);` It saves the random state too, and replaces `path`
/// as save_weights does. Objects of one kind are numbered in their order, unless `named` names them. It can be called
/// inside the loop over a loader, after a step. Gradients and modes are not saved.
template <Checkpointable... Objects>
void save_checkpoint(const std::filesystem::path& path, const Objects&... objects) {
  detail::checkpoint::save(path, detail::checkpoint::Snapshot(detail::checkpoint::objects_for<StateWriter>(objects...)),
                           {}, {path});
}

/// Loads in place, into the objects that were saved, made as they were then. If the file is damaged or does not fit, it
/// throws an IoError that lists every difference, and nothing is changed. It drops the parameters' gradients, and
/// cannot be called inside a loop over a loader that it loads.
///
/// It reads the file twice, in pieces of at most 4 MiB: once to check it, and once to fill the objects. A disk that
/// fails between the two can leave them partly loaded. On a GPU, a convolution's weight passes through the host whole.
template <Checkpointable... Objects>
void load_checkpoint(const std::filesystem::path& path, Objects&&... objects) {
  const SafetensorsReader reader(path);
  const detail::checkpoint::File file(reader);
  const detail::checkpoint::Load load(file.contents(),
                                      detail::checkpoint::objects_for<StateReader>(std::forward<Objects>(objects)...));
  file.verify();
  load.apply(file);
}

}  // namespace sampan::io

#include <sampan/core/end_header.inc>

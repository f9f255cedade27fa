// Many processes' output, merged by whole labelled lines.
#pragma once

#include <poll.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <climits>
#include <cstddef>
#include <deque>
#include <string>
#include <string_view>
#include <utility>

#include "system.hpp"

namespace launch {

/// The launcher's stdout and stderr. A slow reader must not keep it from passing signals on, so it writes only what
/// poll() says will fit. One queue serves both, since they are often the same pipe.
class Output {
 public:
  void add(int target, std::string_view text) {
    if (broken_[target]) return;
    if (queue_.empty() || queue_.back().target != target || queue_.back().text.size() >= PIPE_BUF) {
      queue_.push_back({target, {}});
    }
    queue_.back().text += text;
    waiting_bytes_ += text.size();
  }

  bool empty() const { return queue_.empty(); }
  /// The processes are then left to wait, as they would for the reader itself.
  bool is_full() const { return waiting_bytes_ > std::size_t{1} << 20; }
  bool is_broken() const { return broken_[STDOUT_FILENO] || broken_[STDERR_FILENO]; }

  /// Even with nothing to write, poll() reports a pipe that has lost its reader.
  pollfd watch(int target) const {
    const bool is_next = !queue_.empty() && queue_.front().target == target;
    return {broken_[target] ? -1 : target, static_cast<short>(is_next ? POLLOUT : 0), 0};
  }

  void handle(const pollfd& watched) {
    if ((watched.revents & (POLLERR | POLLHUP | POLLNVAL)) != 0) return give_up_on(watched.fd);
    if ((watched.revents & POLLOUT) == 0) return;
    for (pollfd next = watched; !queue_.empty(); ::poll(&next, 1, 0)) {
      if (next.revents != POLLOUT || queue_.front().target != next.fd || !write_some()) return;
    }
  }

 private:
  struct Piece {
    int target;
    std::string text;
    std::size_t written = 0;
  };

  bool write_some() {
    auto& [target, text, written] = queue_.front();
    const ssize_t count =
        ::write(target, text.data() + written, std::min<std::size_t>(text.size() - written, PIPE_BUF));
    if (count < 0) {
      if (errno != EAGAIN && errno != EINTR) give_up_on(target);
      return false;
    }
    written += static_cast<std::size_t>(count);
    if (written == text.size()) {
      waiting_bytes_ -= text.size();
      queue_.pop_front();
    }
    return true;
  }

  void give_up_on(int target) {
    broken_[target] = true;
    std::erase_if(queue_, [&](const Piece& piece) { return piece.target == target; });
    waiting_bytes_ = 0;
    for (const Piece& piece : queue_) waiting_bytes_ += piece.text.size();
  }

  std::deque<Piece> queue_;
  std::size_t waiting_bytes_ = 0;
  std::array<bool, 3> broken_{};
};

/// One process's stdout or stderr. A carriage return ends a line too, or it would write over the label.
class Stream {
 public:
  Stream(Descriptor source, int target, const std::string& name)
      : source_(std::move(source)), target_(target), label_("[" + name + "] "), line_(label_) {
    checked(::fcntl(source_.get(), F_SETFL, O_NONBLOCK), "cannot set up a pipe");
  }

  int source() const { return source_.get(); }

  /// One read takes all that a pipe of the usual size holds. Says whether there was anything.
  bool read(Output& output) {
    if (source() < 0) return false;
    std::array<char, 1 << 16> buffer;
    const ssize_t count = ::read(source(), buffer.data(), buffer.size());
    if (count == 0) finish(output);
    if (count <= 0) return false;
    for (const char byte : std::string_view(buffer.data(), static_cast<std::size_t>(count))) take(byte, output);
    return true;
  }

  void finish(Output& output) {
    if (has_text()) end_line(output);
    source_.close();
  }

 private:
  static constexpr std::size_t longest_line = std::size_t{1} << 20;

  bool has_text() const { return line_.size() > label_.size(); }

  void take(char byte, Output& output) {
    if (byte == '\n') {
      if (!ended_by_return_) end_line(output);
      ended_by_return_ = false;
    } else if (byte == '\r') {
      if (!has_text()) return;
      end_line(output);
      ended_by_return_ = true;
    } else {
      if (line_.size() - label_.size() == longest_line) end_line(output);
      line_ += byte;
      ended_by_return_ = false;
    }
  }

  void end_line(Output& output) {
    line_ += '\n';
    output.add(target_, line_);
    line_.resize(label_.size());
  }

  Descriptor source_;
  int target_;
  std::string label_;
  std::string line_;
  bool ended_by_return_ = false;
};

}  // namespace launch

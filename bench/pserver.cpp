// Times dense steps on a parameter server against a raw TCP stream of the same bytes, and counts the bytes of sparse
// steps for tables of several sizes. Each peer is a process of its own, on loopback.
#include <arpa/inet.h>
#include <netinet/tcp.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <fstream>
#include <functional>
#include <sampan/dist/pserver.hpp>
#include <sampan/io/files/descriptor.hpp>
#include <sampan/nn/embedding.hpp>
#include <sampan/ops/reduce.hpp>
#include <sampan/optim/sgd.hpp>
#include <string>
#include <vector>

namespace {

using namespace sampan;

constexpr int rounds = 9;
constexpr optim::Sgd rule{.lr = 0.01};

void require(bool holds, const char* what) {
  if (!holds) throw Error(detail::text("cannot ", what));
}

/// A bound socket, which a server can bind too until it listens.
struct Port {
  Port() {
    const int on = 1;
    address.sin_family = AF_INET;
    address.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
    socklen_t size = sizeof address;
    require(::setsockopt(socket.get(), SOL_SOCKET, SO_REUSEADDR, &on, sizeof on) == 0 &&
                ::bind(socket.get(), generic(), size) == 0 && ::getsockname(socket.get(), generic(), &size) == 0,
            "find a free port");
  }
  sockaddr* generic() { return reinterpret_cast<sockaddr*>(&address); }

  detail::Descriptor socket{::socket(AF_INET, SOCK_STREAM, 0)};
  sockaddr_in address{};
};

/// Runs `body` in a process that is waited for. No thread may be running when it is made.
class Child {
 public:
  explicit Child(const std::function<void()>& body) : id_(::fork()) {
    require(id_ >= 0, "fork");
    if (id_ > 0) return;
    try {
      body();
    } catch (const Error& error) {
      std::fprintf(stderr, "%s\n", error.what());
    }
    ::_exit(0);
  }
  Child(const Child&) = delete;
  Child& operator=(const Child&) = delete;
  ~Child() { ::waitpid(id_, nullptr, 0); }

 private:
  pid_t id_;
};

struct Servers {
  dist::ServerSettings settings(dist::Role role) const {
    return {.role = role,
            .servers = {{.port = ntohs(port.address.sin_port)}},
            .deadline = std::chrono::seconds(20),
            .token = token};
  }

  std::string token;
  Port port{};
  Child child{[this] { dist::serve(settings(dist::Role::server), rule); }};
};

/// Returns whether the peer is still there.
bool move_all(int socket, std::vector<char>& bytes, bool sends) {
  for (std::size_t done = 0; done < bytes.size();) {
    const ssize_t count = sends ? ::send(socket, bytes.data() + done, bytes.size() - done, MSG_NOSIGNAL)
                                : ::recv(socket, bytes.data() + done, bytes.size() - done, 0);
    if (count <= 0) return false;
    done += static_cast<std::size_t>(count);
  }
  return true;
}

/// Sends from one buffer and receives into another, as each end of a step must.
void raw_steps(int socket, std::vector<char> (&buffers)[2], bool leads, int steps) {
  const int on = 1;
  ::setsockopt(socket, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
  while (steps-- != 0 && move_all(socket, buffers[0], leads) && move_all(socket, buffers[1], !leads)) continue;
}

double seconds_of(const std::function<void()>& work) {
  const auto start = std::chrono::steady_clock::now();
  work();
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

double median(std::vector<double> values) {
  std::ranges::sort(values);
  return values[values.size() / 2];
}

/// A step is the push of every gradient, an SGD update on one thread, and the pull of every weight.
void compare_dense(Index tensors, Index size, const std::string& token) {
  const auto bytes = static_cast<std::size_t>(tensors * size) * sizeof(float);
  const int steps = static_cast<int>(std::max<std::size_t>((std::size_t{400} << 20) / bytes, 4));
  Port port;
  require(::listen(port.socket.get(), 1) == 0, "listen");
  const Child echo([&] {
    std::vector<char> buffers[2] = {std::vector<char>(bytes, 1), std::vector<char>(bytes, 2)};
    raw_steps(::accept(port.socket.get(), nullptr, nullptr), buffers, false, -1);
  });
  const Servers servers{token};
  const detail::Descriptor stream(::socket(AF_INET, SOCK_STREAM, 0));
  require(::connect(stream.get(), port.generic(), sizeof port.address) == 0, "connect");
  std::vector<char> buffers[2] = {std::vector<char>(bytes, 1), std::vector<char>(bytes, 2)};

  std::vector<Parameter<Shape<dyn>>> model;
  std::vector<Tensor<Shape<dyn>>> gradients;
  for (Index i = 0; i < tensors; ++i) {
    model.emplace_back(Tensor<Shape<dyn>>::zeros({size}));
    gradients.push_back(Tensor<Shape<dyn>>::ones({size}));
  }
  optim::Optimizer optimizer{model, rule};
  dist::ServerJob job{servers.settings(dist::Role::trainer)};
  job.attach(model, optimizer);
  const auto served_steps = [&] {
    for (int step = 0; step < steps; ++step) {
      // No backward pass is timed.
      for (Index i = 0; i < tensors; ++i)
        detail::value_of(model[i]).leaf()->gradient = detail::value_of(gradients[i]).array;
      optimizer.step();
    }
  };

  std::vector<double> raw;
  std::vector<double> ratios;
  for (int round = -1; round < rounds; ++round) {
    const double raw_seconds = seconds_of([&] { raw_steps(stream.get(), buffers, true, steps); });
    const double served_seconds = seconds_of(served_steps);
    if (round < 0) continue;
    raw.push_back(2e-9 * static_cast<double>(bytes) * steps / raw_seconds);
    ratios.push_back(raw_seconds / served_seconds);
  }
  job.finish();
  const double expected = -rule.lr * steps * (rounds + 1);
  require(std::abs(model.back().at(size - 1) / expected - 1) < 1e-3, "find the updates in the weights");
  std::printf("%4td x %8td floats%s: raw %.2f GB/s; push, update and pull reach %.0f%% (%.0f-%.0f) of it\n", tensors,
              size, token.empty() ? "" : " under TLS", median(raw), 100 * median(ratios),
              100 * std::ranges::min(ratios), 100 * std::ranges::max(ratios));
}

/// The ceiling of loopback: one way, between two buffers that stay in the cache.
void time_cached_stream() {
  constexpr int pieces = 4096;
  std::vector<char> buffer(std::size_t{256} << 10);
  Port port;
  require(::listen(port.socket.get(), 1) == 0, "listen");
  const Child sink([&] {
    for (const int socket = ::accept(port.socket.get(), nullptr, nullptr); move_all(socket, buffer, false);) continue;
  });
  const detail::Descriptor stream(::socket(AF_INET, SOCK_STREAM, 0));
  require(::connect(stream.get(), port.generic(), sizeof port.address) == 0, "connect");
  std::vector<double> rates(rounds);
  for (double& rate : rates) {
    rate = 1e-9 * pieces * static_cast<double>(buffer.size()) / seconds_of([&] {
             for (int i = 0; i < pieces; ++i) require(move_all(stream.get(), buffer, true), "send");
           });
  }
  std::printf("one cached buffer, sent over and over: %.2f GB/s\n", median(rates));
}

/// Of all processes, so the machine should be quiet.
double loopback_bytes() {
  double bytes = 0;
  std::ifstream("/sys/class/net/lo/statistics/tx_bytes") >> bytes;
  return bytes;
}

void count_sparse(Index rows) {
  constexpr Index ids_per_step = 1000;
  constexpr int steps = 50;
  const Servers servers{};
  dist::ServerJob job{servers.settings(dist::Role::trainer)};
  auto table = job.build([&] { return nn::Embedding<dyn, 128>(rows, 128); });
  optim::Optimizer optimizer{table, rule};
  job.attach(table, optimizer);
  auto ids = Tensor<Shape<ids_per_step>, std::int64_t>::zeros();
  const double before = loopback_bytes();
  const double seconds = seconds_of([&] {
    for (Index step = 0; step < steps; ++step) {
      for (Index i = 0; i < ids_per_step; ++i) ids.mutable_data()[i] = (i * (rows / ids_per_step) + step) % rows;
      optimizer.minimize(sum(table(ids)));
    }
  });
  std::printf("%td rows of a %7td x 128 table: %.1f kB and %.2f ms a step\n", ids_per_step, rows,
              (loopback_bytes() - before) / steps / 1e3, 1e3 * seconds / steps);
  job.finish();
}

}  // namespace

int main() {
  try {
    set_num_threads(1);
    compare_dense(24, 1 << 18, "");
    compare_dense(200, 30000, "");
    compare_dense(4, 1 << 23, "");
    compare_dense(24, 1 << 18, "a token for the benchmark");
    time_cached_stream();
    for (const Index rows : {10000, 500000, 5000000}) count_sparse(rows);
    return 0;
  } catch (const Error& error) {
    std::fprintf(stderr, "%s\n", error.what());
    return 1;
  }
}

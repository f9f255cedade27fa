#include "common/join_job.hpp"

#include <algorithm>
#include <iostream>
#include <sampan/dist/environment.hpp>
#include <sampan/io/checkpoint/stop_signals.hpp>
#include <string>

#include "common/gpu_driver.hpp"

#ifdef SAMPAN_EXAMPLES_PSERVER
#include <sampan/dist/pserver.hpp>
#endif
#ifdef SAMPAN_EXAMPLES_MPI
#include <sampan/dist/mpi.hpp>
#endif

namespace examples {
namespace {

using namespace sampan;

#ifdef SAMPAN_EXAMPLES_PSERVER
dist::ServerSettings server_settings(const JobFlags& flags) {
  dist::ServerSettings settings = dist::server_settings_from_environment();
  settings.asynchronous = flags.async_mode;
  settings.tolerate_lost_trainers = flags.tolerate_lost_trainers;
  // In one piece, since it is called from any thread.
  settings.log = [](std::string_view line) { std::cerr << std::string(line) + '\n'; };
  return settings;
}

std::unique_ptr<dist::Job> server_job(const JobFlags& flags) {
  return std::make_unique<dist::ServerJob>(server_settings(flags));
}
#else
[[noreturn]] void report_no_servers() {
  throw ValueError(
      "--update_method=pserver: this build has no parameter servers; install Boost 1.81 or later and OpenSSL, and "
      "build again");
}
dist::ServerSettings server_settings(const JobFlags& /*flags*/) { report_no_servers(); }
std::unique_ptr<dist::Job> server_job(const JobFlags& /*flags*/) { report_no_servers(); }
#endif

/// Stray variables that make no sense are no launcher's.
bool is_one_of_several() {
  try {
    return dist::ranks_from_environment().size > 1 ||
           dist::server_settings_from_environment().role == dist::Role::server;
  } catch (const ValueError&) {
    return false;
  }
}

std::unique_ptr<dist::Job> mpi_job() {
#ifdef SAMPAN_EXAMPLES_MPI
  try {
    return std::make_unique<dist::MpiJob>();
  } catch (const ValueError& error) {
    throw ValueError(std::string("--update_method=mpi: ") + error.what());
  }
#else
  throw ValueError("--update_method=mpi: this build has no MPI; install it, and build again");
#endif
}

}  // namespace

std::unique_ptr<dist::Job> join_job(const JobFlags& flags, NcclJobMaker make_nccl_job) {
  if (flags.has_servers()) return server_job(flags);
  if (flags.update_method == "mpi") return mpi_job();
  if (flags.update_method == "nccl2") {
    if (make_nccl_job == nullptr) throw DeviceError("--update_method=nccl2: " + built_without_cuda().message);
    return make_nccl_job();
  }
  if (!flags.names_method && is_one_of_several()) {
    throw ValueError(
        "a launcher has started several processes; give --update_method, which is local for separate runs");
  }
  return std::make_unique<dist::LocalJob>();
}

bool is_server(const JobFlags& flags) {
  return flags.has_servers() && server_settings(flags).role == dist::Role::server;
}

void run_server(const JobFlags& flags, const std::function<void(const dist::ServerSettings&)>& serve) {
  dist::ServerSettings settings = server_settings(flags);
  settings.should_stop = [] { return io::StopSignals::received() != 0; };
  const dist::Endpoint& own = settings.servers.at(static_cast<std::size_t>(settings.rank));
  if (flags.shares_threads) {
    const auto is_here = [&](const dist::Endpoint& each) {
      return each.host == own.host || each.host.starts_with("127.");
    };
    set_num_threads(std::max(1, flags.threads / static_cast<int>(std::ranges::count_if(settings.servers, is_here))));
  }
  const io::StopSignals stop_signals;
  std::cout << "server " << settings.rank << " of " << settings.servers.size() << " at " << own.to_string() << ", for "
            << settings.trainers << " trainer(s); it ends when they have left" << std::endl;
  try {
    serve(settings);
  } catch (const JobError& error) {
    if (settings.should_stop()) throw Stopped(io::StopSignals::received(), error.what());
    throw;
  }
}

}  // namespace examples

// The way into a job. join_job.cpp has the bodies, so that no training loop is compiled with Asio or MPI.
#pragma once

#include <functional>
#include <memory>
#include <sampan/dist/job.hpp>
#include <sampan/dist/server_settings.hpp>

#include "common/job_flags.hpp"

namespace examples {

/// Null in a program without CUDA.
using NcclJobMaker = std::unique_ptr<sampan::dist::Job> (*)();

/// The job that --update_method names. Throws if this build lacks it.
std::unique_ptr<sampan::dist::Job> join_job(const JobFlags& flags, NcclJobMaker make_nccl_job);

/// Whether the environment makes this process a parameter server.
bool is_server(const JobFlags& flags);

/// Calls `serve` with the server's settings. After Ctrl-C or SIGTERM it throws Stopped if a trainer is absent, and
/// otherwise has the trainers save and leave.
void run_server(const JobFlags& flags, const std::function<void(const sampan::dist::ServerSettings&)>& serve);

}  // namespace examples

// The part of NCCL that Sampan calls, for ranks that are threads of one process. As in NCCL's non-blocking mode, a call
// only starts its work, and no other may follow until ncclCommGetAsyncError has reported success.
#include <nccl.h>

#include <cstring>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <utility>
#include <vector>

#include "cuda_model/runtime.hpp"

namespace sampan::test::cuda_model {

struct Collective {
  std::string signature;
  std::map<int, std::vector<char>> inputs;  ///< by rank
};

using Clique = std::map<std::size_t, Collective>;

}  // namespace sampan::test::cuda_model

struct ncclComm {  // NOLINT(readability-identifier-naming)
  std::shared_ptr<sampan::test::cuda_model::Clique> clique;
  int rank;
  std::size_t size;
  std::size_t calls = 0;
  cudaStream_t stream = nullptr;
  // Of the call in progress, if there is one.
  void* output = nullptr;
  ncclDataType_t type = ncclUint8;
  int root = -1;
};

namespace sampan::test::cuda_model {
namespace {

std::mutex nccl_mutex;
std::vector<std::shared_ptr<Clique>> cliques;

template <class T>
std::vector<char> summed(const Collective& collective) {
  std::vector<char> bytes(collective.inputs.at(0).size());
  for (const auto& [rank, input] : collective.inputs) {
    for (std::size_t at = 0; at < bytes.size(); at += sizeof(T)) {
      T total{};
      T term{};
      std::memcpy(&total, &bytes[at], sizeof total);
      std::memcpy(&term, &input[at], sizeof term);
      total += term;
      std::memcpy(&bytes[at], &total, sizeof total);
    }
  }
  return bytes;
}

/// It reads the input on the caller's stream, and so sees only what that stream has been made to wait for.
ncclResult_t contribute(const void* input, void* output, std::size_t count, ncclDataType_t type, int root,
                        ncclComm_t comm, cudaStream_t stream) {
  const std::map<ncclDataType_t, std::size_t> sizes{{ncclUint8, 1}, {ncclFloat32, 4}, {ncclFloat64, 8}};
  std::vector<char> bytes(count * sizes.at(type));
  if (comm->output != nullptr) return ncclInvalidUsage;
  if (cudaMemcpyAsync(bytes.data(), input, bytes.size(), cudaMemcpyDeviceToHost, stream) != cudaSuccess ||
      cudaStreamSynchronize(stream) != cudaSuccess) {
    return ncclUnhandledCudaError;
  }
  const std::lock_guard lock(nccl_mutex);
  Collective& collective = (*comm->clique)[comm->calls];
  const std::string signature = std::to_string(count) + " " + std::to_string(type) + " " + std::to_string(root);
  if (!collective.inputs.empty() && collective.signature != signature) return ncclInvalidUsage;
  collective.signature = signature;
  collective.inputs[comm->rank] = std::move(bytes);
  comm->stream = stream;
  comm->output = output;
  comm->type = type;
  comm->root = root;
  return ncclInProgress;
}

}  // namespace
}  // namespace sampan::test::cuda_model

namespace model = sampan::test::cuda_model;

// NOLINTBEGIN(readability-identifier-naming,readability-inconsistent-declaration-parameter-name)
const char* ncclGetErrorString(ncclResult_t /*status*/) { return "from the model of NCCL"; }

ncclResult_t ncclGetUniqueId(ncclUniqueId* id) {
  const std::lock_guard lock(model::nccl_mutex);
  model::cliques.push_back(std::make_shared<model::Clique>());
  const std::size_t number = model::cliques.size();
  std::memcpy(id, &number, sizeof number);
  return ncclSuccess;
}

ncclResult_t ncclCommInitRankConfig(ncclComm_t* comm, int size, ncclUniqueId id, int rank, ncclConfig_t* config) {
  const std::lock_guard lock(model::nccl_mutex);
  std::size_t number = 0;
  std::memcpy(&number, &id, sizeof number);
  if (number == 0 || number > model::cliques.size() || config->blocking != 0) return ncclInvalidArgument;
  *comm = new ncclComm{model::cliques[number - 1], rank, static_cast<std::size_t>(size)};
  return ncclInProgress;
}

ncclResult_t ncclAllReduce(const void* input, void* output, std::size_t count, ncclDataType_t type, ncclRedOp_t how,
                           ncclComm_t comm, cudaStream_t stream) {
  return how == ncclSum ? model::contribute(input, output, count, type, -1, comm, stream) : ncclInvalidArgument;
}

ncclResult_t ncclBroadcast(const void* input, void* output, std::size_t count, ncclDataType_t type, int root,
                           ncclComm_t comm, cudaStream_t stream) {
  return model::contribute(input, output, count, type, root, comm, stream);
}

/// The result is only queued when a call succeeds. It arrives at a later poll, as time would pass on a GPU.
ncclResult_t ncclCommGetAsyncError(ncclComm_t comm, ncclResult_t* state) {
  *state = ncclSuccess;
  if (comm->output == nullptr) {
    if (comm->stream != nullptr && cudaStreamSynchronize(comm->stream) != cudaSuccess) *state = ncclUnhandledCudaError;
    return ncclSuccess;
  }
  const std::lock_guard lock(model::nccl_mutex);
  const model::Collective& collective = comm->clique->at(comm->calls);
  if (collective.inputs.size() < comm->size) {
    *state = ncclInProgress;
    return ncclSuccess;
  }
  const auto sum = comm->type == ncclFloat64 ? model::summed<double> : model::summed<float>;
  const std::vector<char> result = comm->root >= 0 ? collective.inputs.at(comm->root) : sum(collective);
  void* const output = std::exchange(comm->output, nullptr);
  ++comm->calls;
  if (cudaMemcpyAsync(output, result.data(), result.size(), cudaMemcpyHostToDevice, comm->stream) != cudaSuccess) {
    *state = ncclUnhandledCudaError;
  }
  return ncclSuccess;
}

ncclResult_t ncclCommFinalize(ncclComm_t comm) { return comm->output == nullptr ? ncclInProgress : ncclInvalidUsage; }

ncclResult_t ncclCommDestroy(ncclComm_t comm) {
  delete comm;
  return ncclSuccess;
}

ncclResult_t ncclCommAbort(ncclComm_t comm) { return ncclCommDestroy(comm); }
// NOLINTEND(readability-identifier-naming,readability-inconsistent-declaration-parameter-name)

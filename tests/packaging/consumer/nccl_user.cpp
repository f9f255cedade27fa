#include <nccl.h>

// Compiles and links only if sampan::nccl hands on NCCL.
int main() {
  int version = 0;
  return ncclGetVersion(&version) == ncclSuccess ? 0 : 1;
}

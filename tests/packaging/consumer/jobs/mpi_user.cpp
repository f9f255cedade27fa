#include <mpi.h>

// Compiles and links only if sampan::mpi hands on MPI.
int main() {
  int major = 0;
  int minor = 0;
  return MPI_Get_version(&major, &minor) == MPI_SUCCESS && major >= 3 ? 0 : 1;
}

#include <iostream>
#include <sampan/cuda.cuh>

int main() {
  using namespace sampan;
  if (const gpu::Diagnosis found = gpu::diagnose(); !found) {
    std::cout << "built and started; nothing ran on a GPU: " << found.message << '\n';
    return 0;
  }
  const Tensor<Shape<1, 2>, float, Cuda> row{{1, 2}};
  const Tensor<Shape<2, 1>, float, Cuda> column{{3}, {4}};
  return matmul(row, column).item() == 11 ? 0 : 1;
}

// Sampan's side of dlpack_test.py, which loads it with ctypes.
#include <cstdint>
#include <sampan/io/dlpack.hpp>
#include <sampan/ops/reshape.hpp>
#include <string>

using namespace sampan;

namespace {

template <class T>
DLManagedTensor* transposed_as(DLManagedTensor* given) {
  return io::to_dlpack(transpose(io::from_dlpack<Shape<2, dyn>, T>(given)));
}

std::string last_error;

}  // namespace

/// A view of the same elements, or null.
extern "C" DLManagedTensor* transposed(DLManagedTensor* given, const char* type_name) try {
  const std::string type = type_name;
  if (type == "bfloat16") return transposed_as<bfloat16>(given);
  if (type == "float16") return transposed_as<float16>(given);
  if (type == "int64") return transposed_as<std::int64_t>(given);
  if (type == "uint8") return transposed_as<std::uint8_t>(given);
  if (type == "bool") return transposed_as<bool>(given);
  return transposed_as<float>(given);
} catch (const Error& error) {
  last_error = error.what();
  return nullptr;
}

extern "C" const char* error_message() { return last_error.c_str(); }

extern "C" DLManagedTensor* made_here() { return io::to_dlpack(Tensor<Shape<3>, double>{1, 2, 3}); }

extern "C" std::size_t bytes_in_use() { return memory_usage().in_use; }

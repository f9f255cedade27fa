// The bodies of io/files/foreign_format.hpp.
#pragma once

#include <sampan/io/files/foreign_format.hpp>

namespace sampan::detail {

SAMPAN_BODY std::string describe_foreign(std::string_view head) {
  struct Signature {
    std::string_view start;
    std::string_view description;
  };
  constexpr std::string_view web_page = "a web page, as a failed download leaves; download the file again";
  constexpr std::string_view pickle =
      "a Python pickle; if torch.save wrote it, save the state dict with safetensors.torch.save_file instead";
  constexpr std::array<Signature, 14> signatures{{
      {"version https://git-lfs", "a Git LFS pointer; fetch the real file with `git lfs pull`"},
      {"PK\x03\x04",
       "a zip archive; unpack it or, if torch.save wrote it, save the state dict with safetensors.torch.save_file "
       "instead"},
      {"\x80\x02", pickle},
      {"\x80\x03", pickle},
      {"\x80\x04", pickle},
      {"\x80\x05", pickle},
      {"\x1f\x8b", "compressed with gzip; unpack it with gunzip"},
      {"\x89HDF", "an HDF5 file"},
      {"\x93NUMPY", "a NumPy array"},
      {"GGUF", "a GGUF file"},
      {"<!DOCTYPE", web_page},
      {"<!doctype", web_page},
      {"<html", web_page},
      {"<?xml", web_page},
  }};
  if (head.empty()) return "it is empty";
  for (const Signature& signature : signatures) {
    if (head.starts_with(signature.start)) return text("it is ", signature.description);
  }
  return text("it starts with ", in_quotes(head.substr(0, 12)));
}

}  // namespace sampan::detail

// Files' names in messages, and errors from the calls on a file.
#pragma once

#include <cerrno>
#include <filesystem>
#include <sampan/core/error.hpp>
#include <sampan/core/os/file.hpp>
#include <sampan/io/files/printable.hpp>
#include <string>
#include <system_error>

namespace sampan::detail {

/// A path as messages show it.
std::string display_name(const std::filesystem::path& path);

/// The reverse of utf8_of. On Windows, a path's own constructor may take the bytes for another encoding.
std::filesystem::path path_of(const std::string& utf8);

/// The file's name, shortened so that a name which is made from it fits wherever its own does.
std::string short_name(const std::filesystem::path& path);

[[noreturn]] void fail_call(const std::string& file, const char* action, int code = errno);

}  // namespace sampan::detail

#if !defined(SAMPAN_COMPILED_IO)
#include <sampan/io/files/impl/descriptor.ipp>
#endif

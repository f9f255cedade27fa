// The bodies of core/os/file.hpp, for Windows.
#pragma once

#if defined(_WIN32)

#include <algorithm>
#include <cstring>
#include <sampan/core/os/file.hpp>
#include <sampan/core/os/win32.hpp>
#include <vector>

namespace sampan::detail {
namespace win32 {

inline constexpr Dword access_denied = 5, sharing_violation = 32, end_of_file = 38;
inline constexpr Dword share_all = 7, share_all_but_writing = 5;
inline constexpr Dword create_new = 1, open_existing = 3, open_always = 4;
inline constexpr Dword opens_folders = 0x2000000, opens_links = 0x200000;
inline constexpr std::size_t most_bytes_at_once = std::size_t{1} << 30;

/// Sets errno from the last error of Windows, unless the call has succeeded.
inline bool checked(bool has_succeeded) {
  if (has_succeeded) return true;
  const Dword error = last_error();
  const auto is = [error](auto... codes) { return ((error == static_cast<Dword>(codes)) || ...); };
  errno = is(2, 3, 15, 53, 67, 161)   ? ENOENT
          : is(access_denied)         ? EACCES
          : is(sharing_violation, 33) ? EBUSY
          : is(80, 183)               ? EEXIST
          : is(39, 112)               ? ENOSPC
          : is(19)                    ? EROFS
          : is(4)                     ? EMFILE
          : is(206)                   ? ENAMETOOLONG
          : is(267)                   ? ENOTDIR
          : is(87, 123)               ? EINVAL
                                      : EIO;
  return false;
}

/// Repeats a call for about a second while it is refused. Virus scanners and indexers hold each new file for a moment,
/// and the name of a removed file is refused until its last user has closed it.
template <class Call>
bool patiently(const Call& call, bool waits_for_users = true) {
  for (Dword pause = 1; !checked(call()); pause += pause / 4 + 1) {
    if (pause > 200 || !(errno == EACCES || (errno == EBUSY && waits_for_users))) return false;
    sleep(pause);
  }
  return true;
}

inline Descriptor open_shared(const std::filesystem::path& path, Opening opening, Dword sharing) {
  constexpr Dword reads = 0x80000000, writes = 0x40000000, appends = 0x100004, reads_attributes = 0x80;
  Descriptor file;
  const auto open = [&](Dword access, Dword creation, Dword flags) {
    file = Descriptor(create_file(path.c_str(), access | reads_attributes, sharing, nullptr, creation, flags, 0));
    return file.is_open();
  };
  if (opening == Opening::read) {
    patiently([&] { return open(reads, open_existing, opens_folders); });
  } else if (opening == Opening::append) {
    patiently([&] { return open(appends, open_always, 0); });
  } else if (opening == Opening::existing) {
    checked(open(writes, open_existing, opens_links));
  } else {
    patiently([&] { return open(writes, opening == Opening::any ? open_always : create_new, opens_links); }, false);
  }
  return file;
}

/// Replaces even a file that is open, which NTFS can do since Windows 10.
inline bool rename_as_posix(const std::filesystem::path& from, const std::filesystem::path& to) {
  struct Request {
    Dword flags;
    Handle folder;
    Dword name_bytes;
    wchar_t name[1];  // NOLINT(modernize-avoid-c-arrays): it goes on past the end
  };
  constexpr Dword deletes = 0x10000, replaces_as_posix = 3;
  constexpr int rename_information = 22;
  const std::wstring name = absolute(to).native();
  const Request head{replaces_as_posix, 0, static_cast<Dword>(name.size() * sizeof(wchar_t)), {}};
  std::vector<std::byte> request(sizeof head + head.name_bytes);
  std::memcpy(request.data(), &head, sizeof head);
  std::memcpy(request.data() + offsetof(Request, name), name.c_str(), head.name_bytes + sizeof(wchar_t));
  const Descriptor file(create_file(from.c_str(), deletes, share_all, nullptr, open_existing, opens_links, 0));
  return file.is_open() &&
         set_file_information(file.get(), rename_information, request.data(), static_cast<Dword>(request.size())) != 0;
}

}  // namespace win32

SAMPAN_BODY Descriptor::~Descriptor() {
  if (is_open()) win32::close(number_);
}

SAMPAN_BODY Descriptor open_file(const std::filesystem::path& path, Opening opening) {
  return win32::open_shared(path, opening, win32::share_all);
}

// The lock is that no other may open the file for writing.
SAMPAN_BODY Descriptor open_locked(const std::filesystem::path& path, Opening opening) {
  return win32::open_shared(path, opening, win32::share_all_but_writing);
}

SAMPAN_BODY std::optional<FileStatus> status_of(const Descriptor& file) {
  constexpr win32::Dword on_disk = 1, folder = 0x10;
  if (win32::file_type(file.get()) != on_disk) return FileStatus{};
  win32::FileInformation found{};
  if (!win32::checked(win32::file_information(file.get(), &found) != 0)) return std::nullopt;
  const bool is_folder = (found.attributes & folder) != 0;
  return FileStatus{!is_folder, is_folder, std::uint64_t{found.size_high} << 32 | found.size_low};
}

SAMPAN_BODY bool is_named(const Descriptor& file, const std::filesystem::path& path) {
  const Descriptor other(
      win32::create_file(path.c_str(), 0, win32::share_all, nullptr, win32::open_existing, win32::opens_links, 0));
  win32::FileInformation held{};
  win32::FileInformation named{};
  errno = ENOENT;
  return other.is_open() && win32::file_information(file.get(), &held) != 0 &&
         win32::file_information(other.get(), &named) != 0 && held.index_high == named.index_high &&
         held.index_low == named.index_low;
}

SAMPAN_BODY std::int64_t read_at(const Descriptor& file, std::uint64_t offset, std::span<std::byte> to) {
  win32::Overlapped at{0, 0, offset, 0};
  win32::Dword got = 0;
  const auto count = static_cast<win32::Dword>(std::min(to.size(), win32::most_bytes_at_once));
  const bool has_read = win32::read(file.get(), to.data(), count, &got, &at) != 0;
  return win32::checked(has_read || win32::last_error() == win32::end_of_file) ? std::int64_t{got} : -1;
}

SAMPAN_BODY bool write_all(const Descriptor& file, std::span<const std::byte> bytes) {
  for (win32::Dword written = 0; !bytes.empty(); bytes = bytes.subspan(written)) {
    const auto count = static_cast<win32::Dword>(std::min(bytes.size(), win32::most_bytes_at_once));
    if (!win32::checked(win32::write(file.get(), bytes.data(), count, &written, nullptr) != 0)) return false;
  }
  return true;
}

SAMPAN_BODY bool seek(const Descriptor& file, std::uint64_t offset) {
  return win32::checked(win32::seek(file.get(), static_cast<std::int64_t>(offset), nullptr, 0) != 0);
}

SAMPAN_BODY bool cut_to(const Descriptor& file, std::uint64_t length) {
  return seek(file, length) && win32::checked(win32::end_file_here(file.get()) != 0);
}

SAMPAN_BODY bool sync_file(const Descriptor& file) { return win32::checked(win32::flush(file.get()) != 0); }

// Windows has no such call. rename_file writes through instead.
SAMPAN_BODY bool sync_folder(const std::filesystem::path& /*folder*/) { return true; }

SAMPAN_BODY bool rename_file(const std::filesystem::path& from, const std::filesystem::path& to) {
  constexpr win32::Dword replaces_and_writes_through = 9;
  const auto move = [&] { return win32::move_file(from.c_str(), to.c_str(), replaces_and_writes_through) != 0; };
  return move() || win32::rename_as_posix(from, to) || win32::patiently(move);
}

SAMPAN_BODY bool remove_file(const std::filesystem::path& path) {
  return win32::checked(win32::delete_file(path.c_str()) != 0);
}

SAMPAN_BODY bool is_read_only(const std::filesystem::path& path) {
  const win32::Dword attributes = win32::file_attributes(path.c_str());
  return attributes != ~win32::Dword{0} && (attributes & 1) != 0;
}

SAMPAN_BODY std::optional<std::int64_t> copy_access(const std::filesystem::path& model, const Descriptor& file) {
  constexpr win32::Dword access_list = 4, changes_access = 0x40000;
  constexpr win32::Dword room = 1 << 17;  // a list has less than 64 KiB
  std::vector<std::byte> security(room);
  win32::Dword needed = 0;
  const Descriptor again(win32::reopen_file(file.get(), changes_access, win32::share_all, 0));
  // Some file systems have no access lists, so failure is no error.
  if (again.is_open() && win32::file_security(model.c_str(), access_list, security.data(), room, &needed) != 0) {
    win32::set_security(again.get(), access_list, security.data());
  }
  return std::nullopt;
}

SAMPAN_BODY std::string utf8_of(const std::filesystem::path& path) { return win32::to_utf8(path.native()); }

}  // namespace sampan::detail

#endif

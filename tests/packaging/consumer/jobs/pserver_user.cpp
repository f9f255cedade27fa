#include <openssl/ssl.h>

#include <boost/asio/version.hpp>
#include <cstdio>
#include <sampan/dist/environment.hpp>

// Compiles and links only if sampan::pserver hands on both of its dependencies.
static_assert(BOOST_ASIO_VERSION >= 102600);

int main() {
  std::puts(sampan::dist::server_settings_from_environment().role == sampan::dist::Role::server ? "serves" : "trains");
  return TLS_method() != nullptr ? 0 : 1;
}

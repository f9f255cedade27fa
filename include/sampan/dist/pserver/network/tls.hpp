// TLS 1.3 with a key that both sides derive from the job's token, in place of certificates.
#pragma once

#include <openssl/crypto.h>
#include <openssl/err.h>
#include <openssl/hmac.h>
#include <openssl/ssl.h>

#include <array>
#include <cstddef>
#include <memory>
#include <sampan/dist/job_error.hpp>
#include <string>
#include <string_view>

namespace sampan::detail::pserver::network {

struct FreeOpenSsl {
  void operator()(SSL* tls) const { SSL_free(tls); }
  void operator()(SSL_CTX* context) const { SSL_CTX_free(context); }
  void operator()(BIO_METHOD* method) const { BIO_meth_free(method); }
};

/// Empties this thread's queue of OpenSSL's errors, and returns the first.
std::string take_tls_error();

/// Where TLS gets and puts its records. Each call returns how many bytes it moved, which is 0 if it cannot now.
class Wire {
 public:
  virtual std::size_t pull(void* bytes, std::size_t count) noexcept = 0;
  virtual std::size_t push(const void* bytes, std::size_t count) noexcept = 0;

 protected:
  ~Wire() = default;
};

class TlsContext {
 public:
  explicit TlsContext(std::string_view token);
  TlsContext(const TlsContext&) = delete;
  TlsContext& operator=(const TlsContext&) = delete;
  ~TlsContext();

  /// One end of a connection, before its handshake. It must not outlive this context or the wire.
  std::unique_ptr<SSL, FreeOpenSsl> open(Wire& wire, bool is_server) const;

 private:
  static constexpr std::string_view key_name = "sampan job token 1";

  static void require(bool succeeded);
  static const unsigned char* as_unsigned(std::string_view bytes);

  /// OpenSSL takes an external key in the form of a session. Null on failure.
  static SSL_SESSION* keyed_session(SSL* tls);

  static int offer_key(SSL* tls, const EVP_MD* /*digest*/, const unsigned char** name, std::size_t* length,
                       SSL_SESSION** session);

  static int find_key(SSL* tls, const unsigned char* name, std::size_t length, SSL_SESSION** session);
  static int read_wire(BIO* bio, char* bytes, std::size_t count, std::size_t* moved);
  static int write_wire(BIO* bio, const char* bytes, std::size_t count, std::size_t* moved);

  std::unique_ptr<SSL_CTX, FreeOpenSsl> context_;
  std::unique_ptr<BIO_METHOD, FreeOpenSsl> method_;
  std::array<unsigned char, 32> key_{};
};

}  // namespace sampan::detail::pserver::network

#if !defined(SAMPAN_COMPILED_PSERVER)
#include <sampan/dist/pserver/network/impl/tls.ipp>
#endif

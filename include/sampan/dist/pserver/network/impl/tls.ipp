// The bodies of dist/pserver/network/tls.hpp.
#pragma once

#include <sampan/dist/pserver/network/tls.hpp>

namespace sampan::detail::pserver::network {

SAMPAN_BODY std::string take_tls_error() {
  const char* const reason = ERR_reason_error_string(ERR_peek_error());
  ERR_clear_error();
  return reason != nullptr ? reason : "no reason given";
}

SAMPAN_BODY TlsContext::TlsContext(std::string_view token)
    : context_(SSL_CTX_new(TLS_method())), method_(BIO_meth_new(BIO_TYPE_SOURCE_SINK, "sampan")) {
  SSL_CTX* const context = context_.get();
  require(context != nullptr && method_ != nullptr);
  // HKDF-Extract, with the key's name as the salt.
  require(HMAC(EVP_sha256(), key_name.data(), static_cast<int>(key_name.size()), as_unsigned(token), token.size(),
               key_.data(), nullptr) != nullptr);
  require(SSL_CTX_set_min_proto_version(context, TLS1_3_VERSION) == 1);
  require(SSL_CTX_set_ciphersuites(context, "TLS_AES_128_GCM_SHA256") == 1);
  require(SSL_CTX_set_app_data(context, this) == 1);
  // The system's configuration could allow the key without an ephemeral exchange.
  SSL_CTX_clear_options(context, SSL_OP_ALLOW_NO_DHE_KEX);
  SSL_CTX_set_num_tickets(context, 0);
  SSL_CTX_set_session_cache_mode(context, SSL_SESS_CACHE_OFF);
  SSL_CTX_set_mode(context, SSL_MODE_ENABLE_PARTIAL_WRITE | SSL_MODE_ACCEPT_MOVING_WRITE_BUFFER);
  SSL_CTX_set_read_ahead(context, 1);
  SSL_CTX_set_default_read_buffer_len(context, std::size_t{64} << 10);
  SSL_CTX_set_psk_use_session_callback(context, offer_key);
  SSL_CTX_set_psk_find_session_callback(context, find_key);
  BIO_meth_set_read_ex(method_.get(), read_wire);
  BIO_meth_set_write_ex(method_.get(), write_wire);
  BIO_meth_set_ctrl(method_.get(), [](BIO*, int order, long, void*) { return order == BIO_CTRL_FLUSH ? 1L : 0L; });
}

SAMPAN_BODY TlsContext::~TlsContext() { OPENSSL_cleanse(key_.data(), key_.size()); }

SAMPAN_BODY std::unique_ptr<SSL, FreeOpenSsl> TlsContext::open(Wire& wire, bool is_server) const {
  std::unique_ptr<SSL, FreeOpenSsl> tls(SSL_new(context_.get()));
  BIO* const bio = tls ? BIO_new(method_.get()) : nullptr;
  require(bio != nullptr);
  BIO_set_data(bio, &wire);
  BIO_set_init(bio, 1);
  SSL_set_bio(tls.get(), bio, bio);
  if (is_server) {
    SSL_set_accept_state(tls.get());
  } else {
    // No authority is trusted, so a server that shows a certificate in place of the key fails.
    SSL_set_verify(tls.get(), SSL_VERIFY_PEER, nullptr);
    SSL_set_connect_state(tls.get());
  }
  return tls;
}

SAMPAN_BODY void TlsContext::require(bool succeeded) {
  if (!succeeded) fail<JobError>("OpenSSL cannot set up TLS 1.3: ", take_tls_error());
}

SAMPAN_BODY const unsigned char* TlsContext::as_unsigned(std::string_view bytes) {
  return reinterpret_cast<const unsigned char*>(bytes.data());
}

SAMPAN_BODY SSL_SESSION* TlsContext::keyed_session(SSL* tls) {
  const auto& key = static_cast<const TlsContext*>(SSL_CTX_get_app_data(SSL_get_SSL_CTX(tls)))->key_;
  constexpr std::array<unsigned char, 2> aes_128_gcm_sha256{0x13, 0x01};
  const SSL_CIPHER* const cipher = SSL_CIPHER_find(tls, aes_128_gcm_sha256.data());
  SSL_SESSION* const session = SSL_SESSION_new();
  if (cipher != nullptr && session != nullptr && SSL_SESSION_set1_master_key(session, key.data(), key.size()) == 1 &&
      SSL_SESSION_set_cipher(session, cipher) == 1 && SSL_SESSION_set_protocol_version(session, TLS1_3_VERSION) == 1) {
    return session;
  }
  SSL_SESSION_free(session);
  return nullptr;
}

SAMPAN_BODY int TlsContext::offer_key(SSL* tls, const EVP_MD* /*digest*/, const unsigned char** name,
                                      std::size_t* length, SSL_SESSION** session) {
  *name = as_unsigned(key_name);
  *length = key_name.size();
  *session = keyed_session(tls);
  return *session != nullptr ? 1 : 0;
}

SAMPAN_BODY int TlsContext::find_key(SSL* tls, const unsigned char* name, std::size_t length, SSL_SESSION** session) {
  const bool is_ours = std::string_view(reinterpret_cast<const char*>(name), length) == key_name;
  *session = is_ours ? keyed_session(tls) : nullptr;
  return *session != nullptr ? 1 : 0;
}

SAMPAN_BODY int TlsContext::read_wire(BIO* bio, char* bytes, std::size_t count, std::size_t* moved) {
  BIO_clear_retry_flags(bio);
  *moved = static_cast<Wire*>(BIO_get_data(bio))->pull(bytes, count);
  if (*moved == 0) BIO_set_retry_read(bio);
  return *moved > 0 ? 1 : 0;
}

SAMPAN_BODY int TlsContext::write_wire(BIO* bio, const char* bytes, std::size_t count, std::size_t* moved) {
  BIO_clear_retry_flags(bio);
  *moved = static_cast<Wire*>(BIO_get_data(bio))->push(bytes, count);
  if (*moved == 0) BIO_set_retry_write(bio);
  return *moved > 0 ? 1 : 0;
}

}  // namespace sampan::detail::pserver::network

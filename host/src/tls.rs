//! Chooses the cryptography provider of rustls, which every HTTPS client needs.

/// Installs ring as the provider, unless the process already has one.
pub(crate) fn choose_provider() {
    #[allow(deprecated, reason = "the other provider, aws-lc, takes minutes longer to build")]
    let _ = rustls::crypto::ring::default_provider().install_default();
}

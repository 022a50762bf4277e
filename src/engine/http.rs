//! Sluice's HTTP/1.1 client, for Kylin and for the status pages of frontends and backends.

use std::{net::SocketAddr, sync::Arc};

use anyhow::{Context, ensure};
use axum::body::{Body, Bytes, to_bytes};
use hyper::{Request, Response, client::conn::http1::SendRequest, header::HOST};
use hyper_util::rt::TokioIo;
use tokio::{
    io::{AsyncRead, AsyncWrite},
    net::TcpStream,
};
use tokio_rustls::{
    TlsConnector,
    rustls::{
        self, ClientConfig, DigitallySignedStruct, RootCertStore, SignatureScheme,
        client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier},
        crypto::{self, WebPkiSupportedAlgorithms},
        pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime, pem::PemObject},
    },
};

use super::{
    recording::{NOT_RECORDED, Page},
    target::{Target, Tls},
};

const LONGEST_REPLY: usize = 32 << 20;

/// One connection, with TLS if the target asks for it. It is opened on first use, and again once it
/// has closed.
pub(super) struct Http {
    pub target: Target,
    /// Taken for each exchange, so that one which is given up leaves no half-used connection.
    idle: Option<SendRequest<String>>,
}

impl Http {
    pub fn new(target: Target) -> Self {
        Self { target, idle: None }
    }

    pub fn address(&self) -> String {
        let Target { host, port, .. } = &self.target;
        if host.contains(':') {
            format!("[{host}]:{port}")
        } else {
            format!("{host}:{port}")
        }
    }

    pub async fn exchange(
        &mut self,
        mut request: Request<String>,
    ) -> anyhow::Result<Response<Bytes>> {
        let call = format!("{} {}", request.method(), request.uri());
        if let Some(tape) = self.target.playing_tape() {
            let page = tape.play_page(&call).context(NOT_RECORDED)?;
            return Ok(Response::builder()
                .status(page.status)
                .body(page.body.into())?);
        }
        request.headers_mut().insert(HOST, self.address().parse()?);
        let mut sender = match self.idle.take().filter(|sender| !sender.is_closed()) {
            Some(sender) => sender,
            None => open(&self.target).await?,
        };
        let reply = send(&mut sender, request, LONGEST_REPLY).await?;
        self.idle = Some(sender);
        if let Some(tape) = &self.target.tape {
            let page = Page {
                status: reply.status().into(),
                body: String::from_utf8_lossy(reply.body()).into(),
            };
            tape.record_page(call, page);
        }
        Ok(reply)
    }
}

/// Fetches a page of up to `longest` bytes, without TLS or a login, on a connection of its own.
pub(crate) async fn get(address: SocketAddr, path: &str, longest: usize) -> anyhow::Result<Bytes> {
    let mut sender = handshake(TcpStream::connect(address).await?).await?;
    let request = Request::get(path).header(HOST, address.to_string());
    let reply = send(&mut sender, request.body(String::new())?, longest).await?;
    ensure!(reply.status().is_success(), "HTTP {}", reply.status());
    Ok(reply.into_body())
}

async fn send(
    sender: &mut SendRequest<String>,
    request: Request<String>,
    longest: usize,
) -> anyhow::Result<Response<Bytes>> {
    sender.ready().await?;
    let (head, body) = sender.send_request(request).await?.into_parts();
    let body = to_bytes(Body::new(body), longest).await?;
    Ok(Response::from_parts(head, body))
}

async fn open(target: &Target) -> anyhow::Result<SendRequest<String>> {
    let stream = TcpStream::connect(target.dial().await?).await?;
    stream.set_nodelay(true)?;
    let Some(tls) = &target.tls else {
        return handshake(stream).await;
    };
    let connector = TlsConnector::from(Arc::new(client_config(tls)?));
    handshake(
        connector
            .connect(tls.server_name.clone().try_into()?, stream)
            .await?,
    )
    .await
}

async fn handshake(
    stream: impl AsyncRead + AsyncWrite + Send + Unpin + 'static,
) -> anyhow::Result<SendRequest<String>> {
    let (sender, connection) = hyper::client::conn::http1::handshake(TokioIo::new(stream)).await?;
    tokio::spawn(connection);
    Ok(sender)
}

fn client_config(tls: &Tls) -> anyhow::Result<ClientConfig> {
    let certificates = |pem| CertificateDer::pem_slice_iter(pem).collect::<Result<Vec<_>, _>>();
    let mut roots = RootCertStore::empty();
    match &tls.authorities {
        Some(pem) => {
            roots.add_parsable_certificates(certificates(pem).context("cannot read ca.crt")?);
        }
        None => roots.extend(webpki_roots::TLS_SERVER_ROOTS.iter().cloned()),
    }
    #[expect(
        deprecated,
        reason = "ring lacks post-quantum algorithms, but is the provider that kube and the driver use"
    )]
    let provider = crypto::ring::default_provider();
    let algorithms = provider.signature_verification_algorithms;
    let builder = ClientConfig::builder_with_provider(provider.into())
        .with_safe_default_protocol_versions()?;
    let builder = if tls.skip_verify {
        builder
            .dangerous()
            .with_custom_certificate_verifier(Arc::new(AnyServer(algorithms)))
    } else {
        builder.with_root_certificates(roots)
    };
    let Some((chain, key)) = &tls.identity else {
        return Ok(builder.with_no_client_auth());
    };
    let key = PrivateKeyDer::from_pem_slice(key)
        .ok()
        .context("cannot read tls.key")?;
    Ok(builder.with_client_auth_cert(certificates(chain).context("cannot read tls.crt")?, key)?)
}

/// For `insecureSkipVerify`: the server must hold the key of its certificate, whoever that names.
#[derive(Debug)]
struct AnyServer(WebPkiSupportedAlgorithms);

impl ServerCertVerifier for AnyServer {
    fn verify_server_cert(
        &self,
        _: &CertificateDer,
        _: &[CertificateDer],
        _: &ServerName,
        _: &[u8],
        _: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        crypto::verify_tls12_signature(message, certificate, signature, &self.0)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        crypto::verify_tls13_signature(message, certificate, signature, &self.0)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.0.supported_schemes()
    }
}

//! Which proxy is taken, and how it is spoken to, compared with kubectl.

use super::*;

#[test]
fn a_proxy_is_taken_when_kubectl_takes_it() {
    with_cluster(|cluster| {
        let _hook = Hook::new("policy").install(cluster);
        become_laptop();
        add_host("api.corp.example", API_SERVER_IP.parse().unwrap());
        let proxies = [http_proxy(None), http_proxy(Some("me:p@ss")), socks_proxy()];
        let [open, locked, socks] = proxies.each_ref().map(|proxy| proxy.address);
        let link = slow_link(std::time::Duration::ZERO);
        let loopback = json!({"server": format!("https://{}", link.address)});
        let named =
            json!({"server": "https://api.corp.example:6443", "tls-server-name": API_SERVER_IP});
        // Nothing listens on that port, so only a proxy leads to the API server.
        let hidden = json!({"server": format!("https://{API_SERVER_IP}:1")});
        let own = json!({"server": hidden["server"], "proxy-url": format!("http://{open}")});
        let dead = "HTTPS_PROXY=127.0.0.1:1";
        let at_dead_proxy = Err("through the proxy 127.0.0.1:1: Connection refused");

        for (changes, variables, expected) in [
            (&hidden, format!("https_proxy={open}"), Ok(())),
            (&hidden, format!("HTTPS_PROXY=http://me:p%40ss@{locked}/"), Ok(())),
            (&hidden, format!("HTTPS_PROXY=socks5://me:p%40ss@{socks}"), Ok(())),
            (&hidden, format!("HTTPS_PROXY=me:{SECRET}@{locked}"), Err("authorization required")),
            (&hidden, format!("HTTP_PROXY={open}"), Err("Connection refused")),
            (&own, format!("{dead} NO_PROXY=*"), Ok(())),
            (&loopback, dead.into(), Ok(())),
            (&json!({}), format!("{dead} no_proxy=a,10.0.0.0/8"), Ok(())),
            (&named, format!("{dead} NO_PROXY=.corp.example,"), Ok(())),
            (&named, format!("{dead} NO_PROXY=CORP.example:6443"), Ok(())),
            (&named, format!("{dead} NO_PROXY=corp.example:443,10.0.0.0/8"), at_dead_proxy),
            (&named, format!("{dead} NO_PROXY=.api.corp.example"), at_dead_proxy),
        ] {
            let kubeconfig = cluster.kubeconfig_with("case", changes.clone(), admin());
            expect_of_both(cluster, &variables, expected, |it| {
                let pairs = variables.split(' ').filter_map(|pair| pair.split_once('='));
                pairs.fold(it.env("KUBECONFIG", &kubeconfig), |it, (name, v)| it.env(name, v))
            });
        }
    });
}

#[test]
fn a_proxy_gets_the_requests_for_a_plain_server_themselves() {
    with_cluster(|cluster| {
        let certificate = cluster.ca.issue(&["127.0.0.1"]);
        for (scheme, transport) in [("http", Transport::Plain), ("https", (&certificate).into())] {
            let proxy = gateway(cluster, transport, "http://api.invalid:8001");
            let server = json!({"server": "http://api.invalid:8001"});
            let kubeconfig = cluster.kubeconfig_with("plain", server, json!({}));
            expect_of_both(cluster, scheme, Ok(()), |it| {
                it.env("KUBECONFIG", &kubeconfig)
                    .env("SSL_CERT_FILE", scratch().join("cluster-ca.crt"))
                    .env("HTTP_PROXY", format!("{scheme}://me:pass@{}", proxy.address))
            });
            let login = format!("Basic {}", base64("me:pass"));
            let has_login = |call: &Call| call.headers.get("proxy-authorization") == Some(&login);
            assert!(proxy.calls().iter().all(has_login));
        }
    });
}

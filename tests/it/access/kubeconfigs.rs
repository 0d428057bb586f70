//! Files, servers, certificates, tokens and impersonation, each compared with kubectl.

use std::fs;

use rcgen::SigningKey;
use x509_parser::{asn1_rs::Any, prelude::FromDer};

use super::*;

/// The same certificate as X.509 version 1, which has neither a version field nor extensions.
fn as_version_1(certificate: &Cert, issuer: &Cert) -> String {
    fn parts(der: &[u8]) -> Vec<&[u8]> {
        let mut rest = Any::from_der(der).unwrap().1.data;
        let next = || rest.split_off(..rest.len() - Any::from_der(rest).ok()?.0.len());
        std::iter::from_fn(next).collect()
    }
    let tagged = |tag: u8, content: &[u8]| match content.len().to_be_bytes() {
        [.., 0, short @ ..128] => [&[tag, short], content].concat(),
        [.., 0, low] => [&[tag, 0x81, low], content].concat(),
        [.., high, low] => [&[tag, 0x82, high, low], content].concat(),
    };
    let chain = certificate.chain();
    let whole = parts(&chain[0]);
    let signed = tagged(0x30, &parts(whole[0])[1..7].concat());
    let signature = rcgen::KeyPair::from_pem(&issuer.key_pem).unwrap().sign(&signed).unwrap();
    let signature = tagged(0x03, &[&[0], signature.as_slice()].concat());
    let der = tagged(0x30, &[&signed, whole[1], &signature].concat());
    format!("-----BEGIN CERTIFICATE-----\n{}\n-----END CERTIFICATE-----\n", base64(der))
}

#[test]
fn a_user_works_if_it_does_in_kubectl() {
    with_cluster(|cluster| {
        let _hook = Hook::new("policy").install(cluster);
        let operator = operator(cluster, |_| {});
        operator.files("operator");
        file("old.crt", as_version_1(&operator, &cluster.ca));
        file("token", format!("{ADMIN_TOKEN}\r\n"));
        let by_files = |crt| json!({"client-certificate": crt, "client-key": "operator.key"});
        let with = |mut user: Value, more| {
            merge(&mut user, more);
            user
        };
        let works = plugin(&print_credential(admin()));
        let fails = plugin("exit 1");
        let pair =
            json!({"clientCertificateData": operator.pem, "clientKeyData": operator.key_pem});
        let empty = json!({"token": "", "tokenFile": "", "client-certificate": "", "as": ""});
        let wrapped = |pem| base64(pem).replace("LS0t", "LS0t\n");
        let in_place = json!({
            "client-certificate-data": wrapped(&operator.pem),
            "client-key-data": wrapped(&operator.key_pem),
        });
        let mut informed = plugin(&format!(
            r#"echo "$GIVEN$KUBERNETES_EXEC_INFO" | grep -q '^yes.*"server":"https://{API_SERVER}"' && {}"#,
            print_credential(admin())
        ));
        let asks = json!({"provideClusterInfo": true, "env": [{"name": "GIVEN", "value": "yes"}]});
        merge(&mut informed["exec"], asks);
        let absent = json!({"exec": {"command": "no-such-plugin", "installHint": "Ask Jo."}});
        let oidc = json!({"name": "oidc", "config": {
            "idp-issuer-url": "https://127.0.0.1:1", "client-id": "a",
            "id-token": cluster.account("by-oidc", &[rights(&["*"], &["*"])]).token,
        }});
        let gcp = json!({"name": "gcp", "config": {"id-token": format!("{SECRET}\n")}});

        for (about, user, expected) in [
            ("a token file with a line break", json!({"tokenFile": "token"}), Ok(())),
            ("the file before the token", json!({"tokenFile": "token", "token": SECRET}), Ok(())),
            ("relative paths", by_files("operator.crt"), Ok(())),
            ("a certificate of version 1", by_files("old.crt"), Ok(())),
            ("base64 in lines", in_place, Ok(())),
            ("a plugin beside empty fields", with(works, empty), Ok(())),
            ("a plugin's certificate", plugin(&print_credential(pair)), Ok(())),
            ("a plugin that needs to be told", informed, Ok(())),
            ("a token before a plugin", with(fails.clone(), admin()), Ok(())),
            ("a certificate before a plugin", with(fails.clone(), by_files("old.crt")), Ok(())),
            ("an ID token", json!({"auth-provider": oidc}), Ok(())),
            ("a wrong token", json!({"token": SECRET}), Err("does not accept these credentials")),
            ("a broken token", json!({"token": format!("{SECRET}\nb")}), Err("line break")),
            ("a token as a path", json!({"tokenFile": SECRET}), Err("that tokenFile names")),
            ("no key", json!({"client-certificate": "old.crt"}), Err("no client-key")),
            ("a missing plugin", with(fails, absent), Err("Ask Jo.")),
            ("a retired provider", json!({"auth-provider": gcp}), Err("exec plugin")),
        ] {
            let kubeconfig = cluster.kubeconfig_with("case", json!({}), user);
            expect_of_both(cluster, about, expected, |it| it.env("KUBECONFIG", &kubeconfig));
        }
    });
}

#[test]
fn a_server_is_accepted_if_kubectl_accepts_it() {
    with_cluster(|cluster| {
        let served = fs::read(scratch().join("api-server.crt")).unwrap();
        let trusting = |pem: &[u8]| json!({"certificate-authority-data": base64(pem)});
        add_host("api.corp.example", API_SERVER_IP.parse().unwrap());
        let named = "https://api.corp.example:6443";
        let plain = gateway(cluster, Transport::Plain, "");
        // rustls's own verifier refuses a CA's certificate as a server's.
        let mut params = leaf_params(&["127.0.0.1"]);
        params.is_ca = rcgen::IsCa::Ca(rcgen::BasicConstraints::Unconstrained);
        let own_ca = Cert::self_signed(params);
        let rancher = gateway(cluster, &own_ca, "/k8s/c-1");
        let mut below_path = trusting(own_ca.pem.as_bytes());
        below_path["server"] = json!(format!("https://{}/k8s/c-1/", rancher.address));
        let mut params = leaf_params(&["127.0.0.1"]);
        (params.not_before, params.not_after) = (days(-2), days(-1));
        let expired = gateway(cluster, &cluster.ca.sign(params), "");
        let unchecked = json!({"certificate-authority-data": "", "insecure-skip-tls-verify": true});
        let at = |server: &str| json!({"server": server});

        for (about, changes, expected) in [
            ("a pinned certificate", trusting(&served), Ok(())),
            ("a CA's certificate, and a path", below_path, Ok(())),
            ("another name", json!({"server": named, "tls-server-name": "10.96.0.1"}), Ok(())),
            ("empty fields", json!({"tls-server-name": "", "certificate-authority": ""}), Ok(())),
            ("no verification", unchecked, Ok(())),
            ("no scheme", at(&plain.address.to_string()), Ok(())),
            ("no scheme, and TLS", at(API_SERVER), Err("HTTP request to an HTTPS server")),
            ("another CA", trusting(Cert::ca("cluster").pem.as_bytes()), Err("no valid chain")),
            ("no CA", json!({"certificate-authority-data": null}), Err("its certificate")),
            ("no PEM", trusting(b"text"), Err("no PEM block")),
            ("a wrong name", at(named), Err("is not for api.corp.example")),
            ("an old certificate", at(&format!("https://{}", expired.address)), Err("expired")),
            ("a path", at("/"), Err("not an https or http URL")),
            ("a bad port", at(&format!("https://a:{SECRET}@[::1]:99999")), Err("http URL")),
        ] {
            let kubeconfig = cluster.kubeconfig_with("case", changes, admin());
            expect_of_both(cluster, about, expected, |it| it.env("KUBECONFIG", &kubeconfig));
        }
        assert!(plain.calls().iter().all(|call| call.headers.get("authorization").is_none()));
        assert!(expired.calls().is_empty());
    });
}

#[test]
fn files_are_found_and_merged_as_in_kubectl() {
    with_cluster(|cluster| {
        let real = &cluster.kubeconfig;
        let blank = file("blank", "apiVersion: v1\nkind: Config\ncurrent-context: ''\nusers: null");
        let wrong = cluster.kubeconfig_for("wrong", SECRET);
        let units = format!("\u{feff}{}", fs::read_to_string(real).unwrap());
        let utf16: Vec<u8> = units.encode_utf16().flat_map(u16::to_le_bytes).collect();
        for (files, expected) in [
            (format!("/missing:{blank}:{real}:{wrong}"), Ok(())),
            (file("utf16", &utf16), Ok(())),
            (format!("{wrong}:{real}"), Err("does not accept these credentials")),
            (file("cut", &utf16[..101]), Err("does not parse")),
            (file("mistyped", format!("users: {SECRET}")), Err("does not parse")),
        ] {
            expect_of_both(cluster, &files, expected, |it| it.env("KUBECONFIG", &files));
        }
        expect_of_both(cluster, "a context of the second file", Ok(()), |it| {
            it.env("KUBECONFIG", format!("{wrong}:{real}")).args(["--context", "admin"])
        });

        cluster.mount_token("default", ADMIN_TOKEN);
        expect_of_both(cluster, "a pod", Ok(()), Program::in_pod);
        let in_pod = || cluster.admitwatch(&["check"]).in_pod();
        in_pod().env("HTTPS_PROXY", "127.0.0.1:1").run().expect_status(0);
        in_pod().env("KUBECONFIG", "/missing").run().expect_status(2);
    });
}

#[test]
fn impersonation_is_kubectls_and_printed_commands_repeat_it() {
    with_cluster(|cluster| {
        let user = json!({"token": ADMIN_TOKEN, "as": "jo", "as-groups": ["system:masters"],
            "as-uid": "7", "as-user-extra": {"corp.example/team": ["a"]}});
        let own = format!("--kubeconfig={}", cluster.kubeconfig_with("as-jo", json!({}), user));
        let as_master = ["--as=jo", "--as-group=a,b", "--as-group=system:masters"];
        for (flags, expected) in [
            (as_master.as_slice(), Ok(())),
            (&[&own], Ok(())),
            (&[&own, "--as=al"], Ok(())),
            (&["--as=José"], Err("User \"José\" cannot list")),
            (&[&own, "--as-group=dev"], Err("User \"jo\" cannot list")),
            (&["--as-group=system:masters"], Err("add --as")),
        ] {
            expect_of_both(cluster, &flags.join(" "), expected, |it| it.args(flags));
        }

        let hook = Hook::new("witness").install(cluster);
        let object = "{apiVersion: v1, kind: ConfigMap, metadata: {name: mine}}";
        let args = ["-f", "-", "-n", "witness", &own];
        let kubectl = cluster.kubectl(&["create", "--dry-run=server"]);
        let [by_kubectl, by_us] = [kubectl, cluster.admitwatch(&["preflight"])].map(|program| {
            program.args(args).stdin(object).run().expect_status(0);
            let calls = hook.replicas[0].server.calls();
            let mut requests = calls.iter().rev().filter(|call| call.is_real()).map(Call::request);
            let request = requests.find(|request| request["name"] == "mine").unwrap();
            (request["uid"].clone(), request["userInfo"].clone())
        });
        assert!(by_us.0 != by_kubectl.0 && by_us.1["extra"]["corp.example/team"][0] == "a");
        assert_eq!(by_us.1, by_kubectl.1);

        let _hook = Hook::new("policy").replicas(0).install(cluster);
        let run = cluster.admitwatch(&["check"]).args(as_master).run().expect_status(1);
        assert!(run.stdout.contains("--as jo --as-group a,b --as-group system:masters"), "{run}");
    });
}

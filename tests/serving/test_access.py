import ssl

import pytest
from http_clients import TOKEN, png

from cel_edge.errors import SettingError
from cel_edge.serving.settings import ServeSettings, read_token


def code_for(service, headers):
    return service.client.post("/predict", content=png(255, 0), headers=headers).status_code


def test_a_foreign_host_header_is_refused(start, handmade):
    service = start(handmade, allow_host=["Console.invalid"])
    for host in ["localhost", "LOCALHOST:80", "[::1]:8000", "console.invalid:9000"]:
        assert code_for(service, {"Host": host}) == 200, host
    for host in ["other.invalid", "127.0.0.1.other.invalid", "localhost:80@other.invalid", "192.0.2.1", "["]:
        assert code_for(service, {"Host": host}) == 403, host
    assert service.client.get("/", headers={"Host": "other.invalid"}).json()["cause"] == "foreign_host"


def test_other_sites_pages_are_refused(service):
    assert code_for(service, {"Origin": service.url, "Sec-Fetch-Site": "same-origin"}) == 200
    for origin in ["http://other.invalid", "null", "http://127.0.0.1:9", f"{service.url}.other.invalid"]:
        assert code_for(service, {"Origin": origin}) == 403, origin
    for use, code in [("script", 403), ("iframe", 403), ("document", 200)]:
        reply = service.client.get("/", headers={"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Dest": use})
        assert reply.status_code == code
        assert "frame-ancestors 'none'" in reply.headers["Content-Security-Policy"]


def test_with_a_token_only_health_and_the_empty_page_are_open(start, handmade):
    service = start(handmade, token=TOKEN)
    assert code_for(service, {"Authorization": f"bearer {TOKEN}"}) == 200
    for wrong in ["Bearer", TOKEN, f"Basic {TOKEN}", f"Bearer {TOKEN[:-1]}", f"Bearer {TOKEN}é".encode()]:
        assert code_for(service, {"Authorization": wrong}) == 401
    assert code_for(service, {}) == 401
    for path in ["/model", "/metrics", "/v2", "/v2/models/handmade", "/v2/models/handmade/infer"]:
        assert service.client.get(path).status_code == 401
    for path in ["/", "/page.js", "/openapi.json", "/v2/health/live", "/v2/health/ready"]:
        assert service.client.get(path).status_code == 200


@pytest.mark.parametrize("host", ["0.0.0.0", "::", "0", "192.0.2.1", "console.invalid", "127.0.0.1.invalid"])
def test_the_settings_for_another_address_need_a_token(host):
    with pytest.raises(SettingError, match="needs a token"):
        ServeSettings(host=host)
    assert TOKEN not in repr(ServeSettings(host=host, token=TOKEN))


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"host": ""}, "not a host"),
        ({"allow_host": ["console:8000"]}, "no scheme or port"),
        ({"token": ""}, "16 to"),
        ({"token": "short"}, "16 to"),
        ({"tls_key": "key.pem"}, "tls_cert"),
        ({"port": 70000}, "port"),
        ({"max_body": 0}, "max_body"),
        ({"queue": 0}, "queue"),
        ({"timeout": float("nan")}, "timeout"),
    ],
)
def test_settings_that_cannot_work_are_refused(settings, words):
    with pytest.raises(SettingError, match=words):
        ServeSettings(**settings)


def test_a_token_is_read_as_editors_save_it(tmp_path, monkeypatch):
    monkeypatch.setenv("CEL_EDGE_TOKEN", "from-the-environment\n")
    assert read_token(None) == "from-the-environment"
    file = tmp_path / "token"
    with pytest.raises(SettingError, match="cannot be read"):
        read_token(file)
    file.write_bytes(f"{TOKEN}\r\n".encode("utf-8-sig"))
    assert read_token(file) == TOKEN
    file.write_bytes(TOKEN.encode("utf-16"))
    with pytest.raises(SettingError, match="UTF-8"):
        read_token(file)


def test_tls(start, handmade, tmp_path):
    trustme = pytest.importorskip(
        "trustme", reason="needs trustme, which does not load in Wine", exc_type=ImportError
    )
    authority = trustme.CA()
    issued = authority.issue_cert("127.0.0.1")
    files = {"tls_cert": tmp_path / "cert.pem", "tls_key": tmp_path / "key.pem"}
    issued.cert_chain_pems[0].write_to_path(files["tls_cert"])
    with pytest.raises(SettingError, match="certificate and its private key"):
        start(handmade, **files)
    issued.private_key_pem.write_to_path(files["tls_key"])
    trusting = ssl.create_default_context(cadata=authority.cert_pem.bytes().decode())
    service = start(handmade, verify=trusting, **files)
    assert service.url.startswith("https://")
    assert service.client.post("/predict", content=png(0, 255)).json()["label"] == "right"

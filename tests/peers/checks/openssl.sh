#!/usr/bin/env bash
# The server admits the same clients as `openssl verify`, apart from the differences in docs/tls.md.
source "$(dirname "$0")/../deploy/lib.sh"
begin_check
need_apt curl openssl
cd "$SCRATCH"

cat >ca.cnf <<'END'
[ca]
default_ca = ours
[ours]
database = index.txt
serial = serial.txt
crlnumber = number.txt
new_certs_dir = .
unique_subject = no
default_md = sha256
default_days = 1
default_crl_days = 1
policy = any_name
[any_name]
commonName = supplied

[authority]
basicConstraints = critical, CA:TRUE
[client]
basicConstraints = critical, CA:FALSE
[server_only]
extendedKeyUsage = serverAuth

[complete]
authorityKeyIdentifier = keyid
[users_only]
issuingDistributionPoint = critical, onlyuser:TRUE
[elsewhere]
issuingDistributionPoint = critical, fullname:URI:urn:example:elsewhere
[delta]
deltaCRL = critical, DER:02:01:01
[indirect]
issuingDistributionPoint = critical, indirectCRL:TRUE
[unknown]
1.2.3.4 = critical, DER:05:00
END
echo 01 | tee serial.txt >number.txt
touch index.txt
PAST=(-startdate 20200101000000Z -enddate 20200102000000Z)
FUTURE=(-startdate 20900101000000Z -enddate 20900102000000Z)

# as AUTHORITY FLAG...: runs `openssl ca` with that authority's key.
as() { openssl ca -batch -config ca.cnf -cert "$1.crt" -keyfile "$1.key" "${@:2}" 2>>openssl.log; }

# issue NAME ISSUER PROFILE [FLAG...]: writes NAME.key and NAME.crt. A root is its own issuer.
# Names that differ only in a suffix such as .2 get the same subject.
issue() {
    local flags=(-in "$1.csr" -out "$1.crt" -notext -extensions "${@:3}")
    [[ -e $1.key ]] || openssl genpkey -quiet -algorithm EC -pkeyopt ec_paramgen_curve:P-256 -out "$1.key"
    openssl req -new -key "$1.key" -subj "/CN=${1%.*}" -out "$1.csr"
    [[ $1 != "$2" ]] || flags+=(-selfsign)
    as "$2" "${flags[@]}"
}

# list NAME AUTHORITY PROFILE [REVOKED...]: writes NAME.crl. LIST_FLAGS go to `openssl ca`.
list() {
    local revoked flags
    read -ra flags <<<"${LIST_FLAGS:-}"
    : >index.txt
    for revoked in "${@:4}"; do as "$2" -revoke "$revoked.crt"; done
    as "$2" -gencrl -crlexts "$3" "${flags[@]}" -out "$1.crl"
}

# join EXTENSION NAMES: prints the files of these names, which are separated by spaces.
join() {
    local name
    for name in $2; do cat "$name.$1"; done
}

# use AUTHORITIES LISTS: writes the files that the server and OpenSSL are given, and sets FLAGS.
use() {
    join crt "$1" >trusted.pem
    join crl "$2" >lists.pem
    FLAGS=(--tls-cert server.crt --tls-key server.key --tls-client-ca trusted.pem)
    [[ ! $2 ]] || FLAGS+=(--tls-client-crl lists.pem)
}

# serve AUTHORITIES LISTS: starts a server in place of the last one.
serve() {
    if [[ ${PID:-} ]]; then
        kill -KILL "$PID"
        wait "$PID" 2>/dev/null || true
    fi
    use "$@"
    start_server "${FLAGS[@]}"
}

# Both verdicts take the client's name and then those of any intermediates that it sends.
openssl_verdict() {
    local flags=(-no-CApath -no-CAstore -CAfile trusted.pem -purpose sslclient -untrusted chain.pem)
    [[ ! -s lists.pem ]] || flags+=(-crl_check_all -CRLfile lists.pem)
    if openssl verify "${flags[@]}" "$1.crt" >>openssl.log 2>&1; then echo admits; else echo refuses; fi
}

# A refusal counts only if the server's log names the client.
our_verdict() {
    if dungeon health --server "$ADDRESS" --ca-cert ca.crt --cert chain.pem --key "$1.key" \
        >>client.log 2>&1; then
        echo admits
    else
        wait_for "the log to name $1" has_logged "the client is $1 "
        echo refuses
    fi
}

# verdicts OURS OPENSSLS CLIENT [INTERMEDIATE...]
verdicts() {
    join crt "${*:3}" >chain.pem
    expect_equal "$3: $(our_verdict "$3"), $(openssl_verdict "$3")" "$3: $1, $2"
    # The server logs only five refusals a second.
    [[ $1 == admits ]] || sleep 0.25
}

both() { verdicts "$1" "$@"; }

# unusable AUTHORITIES LISTS COMPLAINT: the server does not start with these files.
unusable() {
    local status=0
    use "$1" "$2"
    dungeon-server --listen "unix:$SCRATCH/no/socket" "${FLAGS[@]}" 2>complaint || status=$?
    expect_contains "$status $(<complaint)" "2 error: --tls-client-crl lists.pem: $3"
}

# both_unusable AUTHORITIES LISTS COMPLAINT: with them, OpenSSL refuses even a good client.
both_unusable() {
    unusable "$@"
    cp good.crt chain.pem
    expect_equal "$2: $(openssl_verdict good)" "$2: refuses"
}

make_authority
make_certificate server IP:127.0.0.1
openssl genpkey -quiet -algorithm RSA -out rsa.key
openssl genpkey -quiet -algorithm ED25519 -out edwards.key
for name in root root.2 other rsa edwards; do issue "$name" "$name" authority; done
issue old-root old-root authority "${PAST[@]}"
issue early-root early-root authority "${FUTURE[@]}"
issue branch root authority
issue cut-branch root authority
issue old-branch root authority "${PAST[@]}"
for name in good revoked; do issue "$name" root client; done
issue expired root client "${PAST[@]}"
issue early root client "${FUTURE[@]}"
issue for-servers root server_only
for name in root.2 other rsa edwards old-root early-root branch cut-branch old-branch good; do
    issue "of-${name/./-}" "$name" client
done
for name in root.2 rsa edwards branch; do
    issue "revoked-by-${name/./-}" "$name" client
    list "$name" "$name" complete "revoked-by-${name/./-}"
done
list root root complete revoked cut-branch
for name in other cut-branch old-branch; do list "$name" "$name" complete; done
list empty root complete
for profile in elsewhere delta indirect unknown; do list "$profile" root "$profile"; done
list users_revoked root users_only revoked
LIST_FLAGS="-crl_lastupdate 20200101000000Z -crl_nextupdate 20900101000000Z" list older root complete revoked
LIST_FLAGS="-crl_lastupdate 20200101000000Z -crl_nextupdate 20200102000000Z" list stale root complete revoked

serve "root old-root early-root old-branch" ""
both admits good
both admits of-branch branch
both refuses of-branch
for client in expired early for-servers of-other of-root-2 of-old-root of-early-root of-old-branch; do
    both refuses "$client"
done
both refuses of-good good

serve "root other rsa edwards" "root rsa edwards branch cut-branch"
for client in good of-rsa of-edwards; do both admits "$client"; done
for client in revoked revoked-by-rsa revoked-by-edwards of-other; do both refuses "$client"; done
both admits of-branch branch
both refuses revoked-by-branch branch
both refuses of-cut-branch cut-branch

serve "cut-branch root branch" "root branch cut-branch"
both admits of-branch
both refuses of-cut-branch
both refuses revoked-by-branch

serve root "root"
both refuses of-branch branch

serve "root root.2" "root root.2"
for client in good of-root-2; do both admits "$client"; done
for client in revoked revoked-by-root-2; do both refuses "$client"; done

serve root "root elsewhere"
both refuses revoked

both_unusable root root.2 "list 1 has a bad signature"
both_unusable root other "holds no list from CN=root"
both_unusable root indirect "list 1 is an indirect list"
both_unusable root unknown "list 1 has the critical extension 1.2.3.4"

# The differences. OpenSSL heeds only the newest list, and none that has expired or has
# another scope. It also wants every chain to end at a self-signed root.
serve root "older empty"
verdicts refuses admits revoked
serve root stale
verdicts admits refuses good
both refuses revoked
serve root users_revoked
verdicts admits refuses good
both refuses revoked
serve branch ""
verdicts admits refuses of-branch
# OpenSSL 3.0 takes a delta list for a complete one, and so forgets the earlier revocations.
unusable root delta "list 1 is a delta list"

"""Signs the request in argv with PyJWT and standardwebhooks, under a new key."""

import json
import sys
from datetime import UTC, datetime

import jwt
from cryptography.hazmat.primitives.asymmetric import ec
from standardwebhooks import Webhook

request = json.loads(sys.argv[1])
key = ec.generate_private_key(ec.SECP256R1())
jwk = jwt.algorithms.ECAlgorithm.to_jwk(key.public_key(), as_dict=True)
signed_at = datetime.fromtimestamp(request["timestamp"], UTC)
webhook = Webhook(request["secret"])
signed = {
    "jwks": {"keys": [{**jwk, "kid": "k1"}]},
    "tokens": [jwt.encode(c, key, "ES256", {"kid": "k1"}) for c in request["claims"]],
    "unknown_key": jwt.encode(request["claims"][0], key, "ES256", {"kid": "k2"}),
    "unsigned": jwt.encode(request["claims"][0], "", "none", {"kid": "k1"}),
    "signature": webhook.sign(request["id"], signed_at, request["body"]),
}
print(json.dumps(signed))

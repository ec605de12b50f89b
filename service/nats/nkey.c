/* nats.c signs with an NKey seed, but wants the public key given too. Users have only the seed. */
#include "outboxd/nats/broker.h"

#include <openssl/evp.h>

enum {
    KEY_BYTES = 32,
    SEED_TEXT_LENGTH = 58,
    USER_PREFIX = 20 << 3, /* 'U' */
};

static const char alphabet[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZ234567";

/* CRC-16/XMODEM, which both forms end with, low byte first. */
static unsigned checksum(const uint8_t *bytes, size_t length)
{
    unsigned crc = 0;
    for (size_t bit = 0; bit < 8 * length; bit++) {
        unsigned feedback = (crc >> 15 ^ (unsigned)bytes[bit / 8] >> (7 - bit % 8)) & 1;
        crc = (crc << 1 ^ (feedback != 0 ? 0x1021 : 0)) & 0xffff;
    }
    return crc;
}

static bool decode_seed(const char *seed, uint8_t raw[KEY_BYTES + 5])
{
    if (strlen(seed) != SEED_TEXT_LENGTH || seed[0] != 'S' || seed[1] != 'U')
        return false;
    for (size_t bit = 0; bit < 5 * SEED_TEXT_LENGTH; bit++) {
        const char *digit = strchr(alphabet, seed[bit / 5]);
        if (digit == NULL)
            return false;
        raw[bit / 8] |= (uint8_t)(((digit - alphabet) >> (4 - bit % 5) & 1) << (7 - bit % 8));
    }
    return checksum(raw, KEY_BYTES + 2) == (raw[KEY_BYTES + 2] | (unsigned)raw[KEY_BYTES + 3] << 8);
}

bool broker_public_nkey(const char *seed, char public_key[BROKER_NKEY_SIZE])
{
    uint8_t secret[KEY_BYTES + 5] = {0};
    uint8_t raw[KEY_BYTES + 3] = {USER_PREFIX};
    size_t length = KEY_BYTES;
    EVP_PKEY *key = decode_seed(seed, secret)
                        ? EVP_PKEY_new_raw_private_key(EVP_PKEY_ED25519, NULL, secret + 2, KEY_BYTES)
                        : NULL;
    bool derived = key != NULL && EVP_PKEY_get_raw_public_key(key, raw + 1, &length) == 1;
    EVP_PKEY_free(key);
    explicit_bzero(secret, sizeof secret);

    unsigned crc = checksum(raw, KEY_BYTES + 1);
    raw[KEY_BYTES + 1] = (uint8_t)crc;
    raw[KEY_BYTES + 2] = (uint8_t)(crc >> 8);
    for (size_t i = 0; i < BROKER_NKEY_SIZE - 1; i++) {
        unsigned digit = 0;
        for (size_t bit = 5 * i; bit < 5 * i + 5; bit++)
            digit = digit << 1 | ((unsigned)raw[bit / 8] >> (7 - bit % 8) & 1);
        public_key[i] = alphabet[digit];
    }
    public_key[BROKER_NKEY_SIZE - 1] = '\0';
    return derived;
}

#include "archive/format/pax.h"

#include <endian.h>
#include <inttypes.h>
#include <linux/posix_acl.h>
#include <linux/posix_acl_xattr.h>
#include <string.h>
#include <tar.h>

#include "base/arith.h"
#include "base/clock.h"
#include "base/text.h"

#define EXTENDED_TYPE 'x'

struct ustar {
    char name[100];
    char mode[8];
    char uid[8];
    char gid[8];
    char size[12];
    char mtime[12];
    char checksum[8];
    char type;
    char target[100];
    char magic[TMAGLEN];
    char version[TVERSLEN];
    char user_and_group[64];
    char device_major[8];
    char device_minor[8];
    char unused[167];
};
_Static_assert(sizeof(struct ustar) == PAX_BLOCK, "a header is one block");

/* One member's header being built. */
struct header {
    struct ustar block;
    struct bytes extended; /* the records for what the block cannot hold */
    struct bytes key;      /* of the record that is being built */
    struct bytes value;
};

/* Returns false, and writes 0, if the number does not fit. */
static bool put_octal(char *field, size_t size, uint64_t number)
{
    bool fits = number >> (3 * (size - 1)) == 0;
    uint64_t rest = fits ? number : 0;
    for (size_t at = size - 1; at-- > 0; rest >>= 3)
        field[at] = (char)('0' + (rest & 7));
    return fits;
}

static size_t decimal_digits(size_t number)
{
    size_t digits = 1;
    for (; number >= 10; number /= 10)
        digits++;
    return digits;
}

/* Adds "LENGTH KEY=VALUE\n", where LENGTH counts its own digits, and empties header->value. */
static void add_record(struct header *header, const char *key)
{
    size_t rest = strlen(key) + header->value.size + strlen(" =\n");
    size_t length = rest + decimal_digits(rest + decimal_digits(rest));
    bytes_print(&header->extended, "%zu %s=", length, key);
    bytes_add(&header->extended, header->value.data, header->value.size);
    bytes_add(&header->extended, "\n", 1);
    header->value.size = 0;
}

static void add_number_record(struct header *header, const char *key, uint64_t number)
{
    bytes_print(&header->value, "%" PRIu64, number);
    add_record(header, key);
}

static void put_number(struct header *header, char *field, size_t size, const char *key,
                       uint64_t number)
{
    if (!put_octal(field, size, number))
        add_number_record(header, key, number);
}

/* Moves header->value into a name field, or into a record if it is too long. */
static void put_name(struct header *header, char *field, const char *key)
{
    size_t room = sizeof(header->block.name);
    if (header->value.size > 0)
        memcpy(field, header->value.data, min_u64(header->value.size, room));
    if (header->value.size > room)
        add_record(header, key);
    header->value.size = 0;
}

static void put_mtime(struct header *header, struct timespec time)
{
    if (put_octal(header->block.mtime, sizeof(header->block.mtime), time.tv_sec) && !time.tv_nsec)
        return;
    if (time.tv_sec < 0 && time.tv_nsec > 0)
        bytes_print(&header->value, "-%" PRId64 ".%09" PRId64, -((int64_t)time.tv_sec + 1),
                    SECOND - time.tv_nsec);
    else
        bytes_print(&header->value, "%" PRId64 ".%09ld", (int64_t)time.tv_sec, time.tv_nsec);
    add_record(header, "mtime");
}

static const char *acl_tag_name(unsigned tag)
{
    if (tag == ACL_USER_OBJ || tag == ACL_USER)
        return "user";
    if (tag == ACL_GROUP_OBJ || tag == ACL_GROUP)
        return "group";
    return tag == ACL_MASK ? "mask" : "other";
}

/* From the kernel's form to "user::rw-\nuser:1000:r--\n...". */
static void print_acl(struct slice acl, struct bytes *out)
{
    struct posix_acl_xattr_entry item;
    slice_take(&acl, sizeof(struct posix_acl_xattr_header));
    while (!acl.failed && acl.size >= sizeof(item)) {
        memcpy(&item, slice_take(&acl, sizeof(item)).data, sizeof(item));
        unsigned tag = le16toh(item.e_tag);
        unsigned rights = le16toh(item.e_perm);
        bytes_print(out, "%s:", acl_tag_name(tag));
        if (tag == ACL_USER || tag == ACL_GROUP)
            bytes_print(out, "%" PRIu32, le32toh(item.e_id));
        bytes_print(out, ":%c%c%c\n", rights & ACL_READ ? 'r' : '-', rights & ACL_WRITE ? 'w' : '-',
                    rights & ACL_EXECUTE ? 'x' : '-');
    }
}

static void add_xattr(struct header *header, struct xattr xattr)
{
    bool is_access = text_equal(xattr.name, XATTR_ACCESS_ACL);
    if (is_access || text_equal(xattr.name, XATTR_DEFAULT_ACL)) {
        print_acl(xattr.value, &header->value);
        add_record(header, is_access ? "SCHILY.acl.access" : "SCHILY.acl.default");
        return;
    }
    header->key.size = 0;
    bytes_print(&header->key, "SCHILY.xattr.");
    for (const char *letter = xattr.name; *letter; letter++)
        bytes_print(&header->key, *letter == '=' || *letter == '%' ? "%%%02X" : "%c", *letter);
    bytes_add(&header->value, xattr.value.data, xattr.value.size);
    if (!header->key.failed)
        add_record(header, (const char *)header->key.data);
}

static void pad_to_block(struct bytes *bytes, size_t start)
{
    size_t size = bytes->size - start;
    bytes_add_zeros(bytes, round_up(size, PAX_BLOCK) - size);
}

/* GNU sparse format 1.0: the map goes in front of the data, under a name that keeps a tar which
 * does not know the format from passing the two off as the file. */
static void describe_holes(struct header *header, const struct entry *entry, struct bytes *map)
{
    add_number_record(header, "GNU.sparse.major", 1);
    add_number_record(header, "GNU.sparse.minor", 0);
    bytes_print(&header->value, "./%s", entry->path);
    add_record(header, "GNU.sparse.name");
    add_number_record(header, "GNU.sparse.realsize", entry->size);
    bytes_print(&header->value, "./GNUSparseFile.0/%.80s", path_name(entry->path));

    size_t count = 0;
    struct extent extent;
    for (struct slice rest = entry->extents; extent_next(&rest, &extent);)
        count++;
    bytes_print(map, "%zu\n", count + 1);
    for (struct slice rest = entry->extents; extent_next(&rest, &extent);)
        bytes_print(map, "%" PRIu64 "\n%" PRIu64 "\n", extent.offset, extent.length);
    bytes_print(map, "%" PRIu64 "\n0\n", entry->size);
    pad_to_block(map, 0);
}

static char type_of(const struct entry *entry)
{
    if (entry->hard_link)
        return LNKTYPE;
    switch (entry->mode & S_IFMT) {
    case S_IFDIR:
        return DIRTYPE;
    case S_IFLNK:
        return SYMTYPE;
    case S_IFIFO:
        return FIFOTYPE;
    case S_IFCHR:
        return CHRTYPE;
    case S_IFBLK:
        return BLKTYPE;
    default:
        return REGTYPE;
    }
}

static void add_block(struct ustar *block, struct bytes *out)
{
    memcpy(block->magic, TMAGIC, TMAGLEN);
    memcpy(block->version, TVERSION, TVERSLEN);
    memset(block->checksum, ' ', sizeof(block->checksum));
    unsigned sum = 0;
    for (size_t at = 0; at < sizeof(*block); at++)
        sum += ((const uint8_t *)block)[at];
    put_octal(block->checksum, sizeof(block->checksum) - 1, sum);
    block->checksum[sizeof(block->checksum) - 2] = '\0';
    bytes_add(out, block, sizeof(*block));
}

/* Its own block is the same for every member but for the size, so it compresses to little. */
static void add_extended(struct slice records, struct bytes *out)
{
    struct ustar block = {.name = "./PaxHeaders/member",
                          .mode = "0000644",
                          .uid = "0000000",
                          .gid = "0000000",
                          .mtime = "00000000000",
                          .type = EXTENDED_TYPE};
    size_t start = out->size;
    put_octal(block.size, sizeof(block.size), records.size);
    add_block(&block, out);
    bytes_add(out, records.data, records.size);
    pad_to_block(out, start);
}

static void describe(struct header *header, const struct entry *entry, struct bytes *map)
{
    struct ustar *block = &header->block;
    uint64_t data_size = entry_data_size(entry);
    if (entry_is_file(entry) && data_size < entry->size)
        describe_holes(header, entry, map);
    else
        bytes_print(&header->value, "./%s%s", entry->path,
                    S_ISDIR(entry->mode) && *entry->path ? "/" : "");
    put_name(header, block->name, "path");
    bytes_print(&header->value, "%s%s", entry->hard_link ? "./" : "", entry->target);
    put_name(header, block->target, "linkpath");

    block->type = type_of(entry);
    put_octal(block->mode, sizeof(block->mode), entry->mode & ALLPERMS);
    put_number(header, block->uid, sizeof(block->uid), "uid", entry->uid);
    put_number(header, block->gid, sizeof(block->gid), "gid", entry->gid);
    put_number(header, block->size, sizeof(block->size), "size", map->size + data_size);
    put_octal(block->device_major, sizeof(block->device_major), entry->device_major);
    put_octal(block->device_minor, sizeof(block->device_minor), entry->device_minor);
    put_mtime(header, entry->mtime);
    struct xattr xattr;
    for (struct slice rest = entry->xattrs; xattr_next(&rest, &xattr);)
        add_xattr(header, xattr);
}

void pax_header(const struct entry *entry, struct bytes *out)
{
    if (S_ISSOCK(entry->mode))
        return;
    struct header header = {0};
    AUTO_BYTES struct bytes map = {0};
    describe(&header, entry, &map);
    if (header.extended.size > 0)
        add_extended(bytes_slice(&header.extended), out);
    add_block(&header.block, out);
    bytes_add(out, map.data, map.size);
    out->failed |= header.extended.failed || header.key.failed || header.value.failed || map.failed;
    bytes_free(&header.extended);
    bytes_free(&header.key);
    bytes_free(&header.value);
}

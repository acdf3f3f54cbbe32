#include "filesystem.h"

#include <sys/vfs.h>

#include "files.h"

static const struct shared_filesystem kinds[] = {
    {0x6969, "NFS", false},
    {0x0bd00bd0, "Lustre", false},
    {0x47504653, "GPFS", false},
    {0x19830326, "BeeGFS", false},
    {0x00c36400, "CephFS", false},
    {0xff534d42, "CIFS", false},
    {0xfe534d42, "SMB", false},
    {0x5346414f, "AFS", false},
    {0x65735546, "FUSE", true}, /* also virtiofs, sshfs, GlusterFS and the mounts of buckets */
    {0x01021997, "9p", true},
    {0x18031977, "Weka", true},
    {0xaad7aaea, "PanFS", true},
    {0x01161970, "GFS2", true},
    {0x7461636f, "OCFS2", true},
    {0x20030528, "OrangeFS", true},
    {0x6b414653, "kAFS", true},
    {0x73757245, "Coda", true},
    {0x786f4256, "a VirtualBox share", true},
    {0xbacbacbc, "a VMware share", true},
};

const struct shared_filesystem *filesystem_if_shared(const char *path) {
    struct path existing = path_format("%s", path);
    struct statfs filesystem;
    while (statfs(existing.text, &filesystem) != 0) {
        if (strlen(existing.text) <= 1)
            return NULL;
        existing = path_parent(existing.text);
    }
    for (size_t i = 0; i < COUNT_OF(kinds); i++)
        if (kinds[i].magic == (uint32_t)filesystem.f_type)
            return &kinds[i];
    return NULL;
}

#include "base/accounts.h"

#include <fcntl.h>
#include <pwd.h>
#include <string.h>

#include "base/cleanup.h"

#define ACCOUNTS_FILE "/etc/passwd"

struct account {
    struct account *next;
    uid_t user;
    char name[];
};

struct accounts {
    struct account *first;
};

struct accounts *accounts_load(void)
{
    struct accounts *accounts = calloc(1, sizeof(*accounts));
    AUTO_CLOSE int fd = open(ACCOUNTS_FILE, O_RDONLY | O_CLOEXEC | O_NOATIME);
    if (fd < 0)
        fd = open(ACCOUNTS_FILE, O_RDONLY | O_CLOEXEC);
    AUTO_FCLOSE FILE *file = fd < 0 ? NULL : fdopen(fd, "r");
    if (!accounts || !file)
        return accounts;
    take_fd(&fd);
    struct account **end = &accounts->first;
    for (const struct passwd *entry; (entry = fgetpwent(file)); end = &(*end)->next) {
        size_t size = strlen(entry->pw_name) + 1;
        *end = calloc(1, sizeof(struct account) + size);
        if (!*end) {
            accounts_free(accounts);
            return NULL;
        }
        (*end)->user = entry->pw_uid;
        memcpy((*end)->name, entry->pw_name, size);
    }
    return accounts;
}

void accounts_free(struct accounts *accounts)
{
    for (struct account *account = accounts ? accounts->first : NULL, *next; account;
         account = next) {
        next = account->next;
        free(account);
    }
    free(accounts);
}

const char *accounts_name(const struct accounts *accounts, uid_t user)
{
    const struct account *account = accounts->first;
    while (account && account->user != user)
        account = account->next;
    return account ? account->name : NULL;
}

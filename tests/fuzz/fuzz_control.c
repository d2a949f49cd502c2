/* Both ends of a control socket, which are both in this process. The part "order" goes to a real
 * server. The others make two statuses that a real client gets, and then prints. */
#include <poll.h>
#include <sys/socket.h>
#include <sys/un.h>

#include "base/arith.h"
#include "base/cleanup.h"
#include "base/thread.h"
#include "cli/report.h"
#include "control/client.h"
#include "control/server.h"
#include "input.h"

struct listener {
    int fd;
    struct sockaddr_un address;
    socklen_t size;
};

static struct listener real_server, false_server;
static struct control *control;
static struct engine *engine;

static struct listener start_listening(void)
{
    struct listener listener = {control_listen(0), .size = sizeof(listener.address)};
    CHECK(getsockname(listener.fd, (struct sockaddr *)&listener.address, &listener.size) == 0);
    return listener;
}

static void stop_server(void)
{
    control_stop(control);
    engine_destroy(engine);
}

static void start_servers(void)
{
    struct failure why;
    struct role role = control_role("mount", "/dat", "/mnt/quiet");
    real_server = start_listening();
    false_server = start_listening();
    CHECK(engine_create(&(struct engine_settings){0}, &engine, &why) == 0);
    control = control_start(real_server.fd, &role, engine);
    CHECK(control && atexit(stop_server) == 0);
}

static void try_order(const struct part *order)
{
    struct status status;
    AUTO_CLOSE int fd = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0);
    CHECK(connect(fd, (struct sockaddr *)&real_server.address, real_server.size) == 0);
    CHECK(send(fd, order->data, order->size, MSG_NOSIGNAL) == (ssize_t)order->size);
    CHECK(TEMP_FAILURE_RETRY(recv(fd, &status, sizeof(status), 0)) == sizeof(status));
    CHECK(order->size == sizeof(struct order) || status.error == -EPROTO);
}

static void *send_status(void *status)
{
    struct order order;
    struct pollfd arrival = {false_server.fd, POLLIN};
    CHECK(poll(&arrival, 1, -1) == 1);
    AUTO_CLOSE int fd = accept(false_server.fd, NULL, NULL);
    CHECK(recv(fd, &order, sizeof(order), 0) == sizeof(order));
    /* The client may be gone: libFuzzer's alarm ends its wait. */
    send(fd, status, sizeof(struct status), MSG_NOSIGNAL);
    return NULL;
}

/* Repeated, so that a short input can leave a long text without its end. */
static void fill(void *field, size_t size, const struct part *part)
{
    for (size_t at = 0; part && part->size > 0 && at < size; at += part->size)
        memcpy((char *)field + at, part->data, min_u64(part->size, size - at));
}

static bool receive(const struct part *texts, const struct part *figures, struct status *received)
{
    struct status sent = {.version = CONTROL_VERSION};
    fill(&sent.role, sizeof(sent.role), texts);
    fill(&sent.figures, sizeof(sent.figures), figures);
    struct endpoint endpoint = {.pid = getpid(), .owner = geteuid()};
    memcpy(endpoint.name, false_server.address.sun_path + 1, sizeof(endpoint.name) - 1);
    pthread_t server;
    struct failure why;
    CHECK(thread_start(&server, "false-server", send_status, &sent) == 0);
    int error = control_ask(&endpoint, (struct order){0}, received, &why);
    pthread_join(server, NULL);
    return !error;
}

static void try_status(const struct parts *parts)
{
    struct sample sample = {.pid = 1};
    if (!receive(NULL, parts_find(parts, "earlier figures"), &sample.status))
        return;
    sample.before = sample.status.figures;
    if (!receive(parts_find(parts, "texts"), parts_find(parts, "later figures"), &sample.status))
        return;
    report_text(&sample);
    report_list(&sample, 1);
    report_json(&sample);
    /* It repeats every text for each drive, which would be most of the fuzzer's time. */
    sample.status.figures.drives.count = (unsigned)min_u64(sample.status.figures.drives.count, 2);
    report_prometheus(&sample, 1);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    if (!control)
        start_servers();
    AUTO_PARTS struct parts parts = parts_of(data, size);
    const struct part *order = parts_find(&parts, "order");
    if (order)
        try_order(order);
    else
        try_status(&parts);
    return 0;
}

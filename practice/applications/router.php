<?php
// Makes PHP's built-in server log every request, and answer a missing file as other servers do.

$arrived = microtime(true);
register_shutdown_function(function () use ($arrived) {
    $hit = [$arrived, $_SERVER['HTTP_HOST'], $_SERVER['REQUEST_URI'], http_response_code(), 0];
    file_put_contents(getenv('PRACTICE_LOG'), json_encode($hit) . "\n", FILE_APPEND | LOCK_EX);
});

// Left alone, the server would hand any unknown path to the nearest index.php.
$path = rawurldecode(explode('?', $_SERVER['REQUEST_URI'])[0]);
$script = $_SERVER['SCRIPT_NAME'];
if (is_file($_SERVER['DOCUMENT_ROOT'] . $script)
    && (str_starts_with($path, $script) || $path . 'index.php' === $script)) {
    return false;
}
if (getenv('PRACTICE_REWRITES') && $path !== '/robots.txt') {
    $_SERVER['SCRIPT_NAME'] = $_SERVER['PHP_SELF'] = '/index.php';
    unset($_SERVER['PATH_INFO']);
    require $_SERVER['DOCUMENT_ROOT'] . '/index.php';
} else {
    http_response_code(404);
    echo 'Not found';
}
